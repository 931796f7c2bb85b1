import graphs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_jp import Graph, LinkPredictor
from pyg_jp.nn.sparse import Into
from pyg_jp.nn.tiles import Tiled, Tiles

WIDTH = 3


def random_graph(size, kind, links, skew, seed=0):
    generator = torch.Generator().manual_seed(seed)
    draws = torch.rand(3, links, generator=generator, dtype=torch.float64)
    # The second side's hubs come last, so that none is found by its position alone.
    index = torch.stack([draws[0] ** skew * size[0], (1 - draws[1] ** skew) * (size[1] - 0.01)])
    return Graph.from_links(index.long(), size, kind, draws[2], torch.float64)


@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    undirected=st.booleans(),
    links=st.integers(1, 300),
    band=st.integers(1, 45),
    norm=st.sampled_from(["symmetric", "row"]),
    piece=st.sampled_from([7, 1000]),
)
def test_tiles_give_the_dense_product(size, undirected, links, band, norm, piece):
    size, kind = ((size[0],) * 2, "undirected") if undirected else (size, "bipartite")
    plain = random_graph(size, kind, links, skew=2)
    x, base = torch.randn(2, plain.num_nodes, WIDTH, dtype=torch.float64)
    scale, gain = torch.randn(2, WIDTH, dtype=torch.float64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyg_jp.nn.tiles.CACHED", band * WIDTH)
        patch.setattr("pyg_jp.nn.tiles.WORTH", 0)
        patch.setattr("pyg_jp.nn.sparse.PIECE", piece)
        graph, dense = plain.tiled(WIDTH, norm, True), plain.normalized(norm).to_dense()
        for matrix, expected in [
            (graph.normalized(norm), dense),
            (graph.normalized(norm, transpose=True), dense.T),
            (graph.targets, plain.adjacency.to_dense().fill_diagonal_(0)),
        ]:
            out = torch.full_like(x, torch.nan)
            assert_close(matrix.product(x, Into(out)), expected @ x)
            result = matrix.product(x, Into(out, base, scale, gain))
            assert_close(result, gain * (expected @ x) + scale * base)
    assert not isinstance(plain.normalized(norm), Tiled)


@pytest.mark.parametrize(
    ("size", "skew", "cut"),
    [
        ((2000, 2000), 3, [True, True]),
        ((2000, 2000), 1, None),  # No hubs.
        ((250, 250), 3, None),  # It fits.
        ((2000, 200), 3, [False, True]),  # The items fit, and the users do not.
    ],
)
def test_only_what_gains_is_tiled(size, skew, cut, monkeypatch):
    monkeypatch.setattr("pyg_jp.nn.tiles.CACHED", 100 * WIDTH)
    plain = random_graph(size, "bipartite", 50_000, skew)
    graph = plain.tiled(WIDTH, "symmetric", True)
    if cut is None:
        assert graph is plain
    else:
        assert [tiles.hubs is not None for tiles, _ in graph.targets.parts.values()] == cut
        x = torch.randn(graph.num_nodes, WIDTH, dtype=torch.float64)
        expected = plain.adjacency.to_dense() @ x
        assert_close(graph.targets.product(x, Into(torch.empty_like(x))), expected)


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_a_tiled_fit_equals_a_plain_one(kind, monkeypatch):
    make, options = graphs.KINDS[kind]
    plain = LinkPredictor(steps=3, **options).fit(make())
    real, calls = Tiles.product, []
    monkeypatch.setattr(Tiles, "product", lambda *args: calls.append(real(*args)))
    monkeypatch.setattr("pyg_jp.nn.tiles.CACHED", 8 * 64)
    monkeypatch.setattr("pyg_jp.nn.tiles.WORTH", 0)
    tiled = LinkPredictor(steps=3, **options).fit(make())
    assert calls and not isinstance(tiled.fitted.graph.targets, Tiled)
    assert_close(tiled.get_embedding(), plain.get_embedding(), atol=1e-4, rtol=0)
