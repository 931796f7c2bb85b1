"""A `TemporalData`, from `fit` to `evaluate`."""

import pytest
import torch
from pyg_layouts import USERS, known_pairs, pairs, stars
from torch_geometric.data import TemporalData
from torch_geometric.loader import TemporalDataLoader

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def stream(src, dst):
    return TemporalData(src, dst, torch.arange(len(src)), torch.rand(len(src), 4))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kinds", [1, 2])
def test_temporal_data(kinds, directed):
    index, rating = stars()
    src, dst = index[:, rating > 3] + torch.tensor([[0], [USERS]])  # JODIE's one range of nodes.
    if kinds == 1:
        src[0], dst[0] = 0, 1
    data = stream(src, dst)
    train, val, test = data.train_val_test_split(0.1, 0.1)
    predictor = LinkPredictor(directed=directed).fit(train, val)
    assert (predictor.links.kind == "bipartite") == (kinds == 2 and not directed)
    assert known_pairs(predictor) == pairs(train.edge_index)
    assert predictor.evaluate(test)["recall@20"] > 0.5
    for batch in TemporalDataLoader(val, batch_size=60):  # Its `n_id` translates nothing.
        predictor.update(batch)
    assert known_pairs(predictor) == pairs(train.edge_index) | pairs(val.edge_index)
    assert known_pairs(predictor.remove(val)) == pairs(train.edge_index)
    before, _, after = LinkSplit(0, 50, by="time", directed=directed)(data)
    predictor = LinkPredictor(directed=directed, steps=1).fit(before)
    assert known_pairs(predictor) == pairs(data[:-50].edge_index)
    assert predictor.evaluate(after)["links"] == 50


def test_a_stream_of_users_and_items_recommends_only_items():
    events = stream(torch.tensor([0, 0, 1, 1, 2]), torch.tensor([3, 4, 3, 5, 3]))
    lists = LinkPredictor().fit(events).recommend()
    assert set(zip(lists.src, lists.dst, strict=True)) == {(0, 5), (1, 4), (2, 4), (2, 5)}


def test_a_stream_that_turns_out_to_have_one_kind_is_refused():
    events = stream(torch.tensor([0, 1, 2, 3]), torch.tensor([2, 3, 1, 2]))
    for later in (events[2:], events[2:3]):
        with pytest.raises(ValueError, match="at both ends"):
            LinkPredictor(steps=1).fit(events[:2]).update(later)
    predictor = LinkPredictor(steps=1, directed=True).fit(events[:2]).update(events[2:])
    assert known_pairs(predictor) == pairs(events.edge_index)
