import numpy as np
import torch

from pyg_jp.model.examples import NOTHING, Examples
from pyg_jp.model.next_events import _with_new_links


def examples(counts):
    """One term, the pair's count. Each source has a repeat and a new item among its negatives."""
    size = len(counts)
    negatives = np.tile(np.float32([3, 0]), (1, size, 1))
    links = np.float32([counts])
    return Examples.of_queries(
        links, np.arange(size), negatives, torch.zeros(size, 2), np.ones(size, bool), 10
    )


def test_first_events_weigh_as_much_as_repeats_and_meet_only_new_items():
    more = _with_new_links(examples([2, 0, 1]), 0)
    assert more.links.tolist() == [[2, 0, 1, 0, 0]]
    assert more.source.tolist() == [0, 1, 2, 3, 4]
    assert more.log_counts.tolist() == 3 * [[0, 0]] + 2 * [[np.float32(NOTHING), 0]]


def test_a_log_with_few_repeats_needs_no_copies():
    few = examples([0, 0, 1])
    assert _with_new_links(few, 0) is few
