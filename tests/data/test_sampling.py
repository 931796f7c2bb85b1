from collections import Counter
from itertools import combinations, permutations, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp.data.hold_out import for_tuning
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.sampling import sample_non_links, with_non_links

CANDIDATES = {
    "bipartite": set(product(range(4), range(6))),
    "directed": set(permutations(range(4), 2)),
    "undirected": set(combinations(range(4), 2)),
}


def build(kind, edges):
    src = Nodes("user", 4)
    index = torch.tensor(list(edges), dtype=torch.long).view(-1, 2).T
    return Links.merged(kind, src, Nodes("item", 6) if kind == "bipartite" else src, index)


def pairs(index):
    return list(map(tuple, index.T.tolist()))


@pytest.mark.parametrize("kind", CANDIDATES)
@given(edges=st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_all_non_links_can_be_drawn_and_no_more(kind, edges):
    links = build(kind, edges)
    free = CANDIDATES[kind] - set(pairs(links.index))
    assert sorted(pairs(sample_non_links(links, len(free), torch.Generator()))) == sorted(free)
    with pytest.raises(ValueError, match=f"{len(free) + 1} distinct.*only {len(free)} "):
        sample_non_links(links, len(free) + 1, torch.Generator())


def test_draws_are_uniform():
    links, generator = build("undirected", [(0, 2)]), torch.Generator().manual_seed(0)
    counts = Counter(pairs(sample_non_links(links, 1, generator))[0] for _ in range(1000))
    assert len(counts) == 5 and all(150 < count < 250 for count in counts.values())


@pytest.mark.parametrize("free", [[], [(0, 1)]])
def test_hold_out_takes_the_negatives_that_exist(free):
    edges = CANDIDATES["bipartite"] - set(free)
    held, again = (
        for_tuning(build("bipartite", edges), False, torch.Generator().manual_seed(1)) for _ in "12"
    )
    assert held.links.num_links == len(edges) // 10
    assert sorted(pairs(held.known.index) + pairs(held.links.index)) == sorted(edges)
    assert again.known.index.equal(held.known.index)
    negatives = with_non_links(held, 5, torch.Generator()).negatives
    assert pairs(negatives) == free if free else negatives is None
