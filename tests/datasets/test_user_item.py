import json

import pytest
from decoded import held_out, training_links

from pyg_jp.datasets import Elect, Gowalla, LastFM2K

TO = ("user", "to", "item")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """An incomplete mirror must fail the test, not start a download."""
    for dataset in (Elect, Gowalla, LastFM2K):
        monkeypatch.setattr(dataset, "url", str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("dataset", "nodes", "sizes"),
    [
        (LastFM2K, (1892, 4489), (42135, 0, 10533)),
        (Elect, (1435, 1522), (31887, 4044, 4044)),
        (Gowalla, (29858, 40981), (810128, 0, 217242)),
    ],
)
def test_published_sizes(mirror, tmp_path, dataset, nodes, sizes):
    opened = dataset(tmp_path)
    train, val, test = opened.splits()
    trained = training_links(train)
    held = held_out(test, trained)
    num_val = 0 if val is None else held_out(val, trained).links.num_links
    assert (trained.src.size, trained.dst.size) == nodes
    assert (trained.num_links, num_val, held.links.num_links) == sizes
    assert held.known.num_links == sizes[0] + sizes[1]
    assert trained.weight is None and trained.src.ids is None
    assert len(opened) == 1 and opened[0][TO].edge_index.size(1) == sum(sizes)


def test_carved_validation_and_play_counts(mirror, tmp_path):
    rows = [line.split() for line in (mirror / "lastfm2k/data1.txt").read_text().splitlines()]
    expected = {(int(user) - 1, int(item) - 1, float(count)) for user, item, count in rows}
    train, val, test = LastFM2K(tmp_path, weighted=True).splits(num_val=0.1, seed=3)
    trained = training_links(train)
    parts = trained, held_out(val, trained).links
    found = [zip(*part.index.tolist(), part.weight.tolist(), strict=True) for part in parts]
    assert {*found[0], *found[1]} == expected
    assert parts[1].num_links == 4213
    assert held_out(test, trained).known.num_links == 42135


def test_the_published_validation_set_wins(mirror, tmp_path):
    items = json.loads((mirror / "elect/validation_data.json").read_text())
    _, val, _ = Elect(tmp_path).splits(num_val=0.5)
    expected = [[user, item] for user, own in enumerate(items) for item in sorted(own)]
    assert val[TO].edge_label_index.T.tolist() == expected


def test_without_a_source_the_error_names_the_files(tmp_path, monkeypatch):
    monkeypatch.delenv("PYG_JP_DATA_MIRROR", raising=False)
    with pytest.raises(OSError, match=r"(?s)data1\.txt.*test1\.txt.*lastfm2k.raw"):
        LastFM2K(tmp_path)
