import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from ogb_folders import SPLIT_FOLDERS, write_ogb_folder

from pyg_jp.datasets import OGBLinks
from pyg_jp.model import memory
from pyg_jp.ops import machine

TABLE = torch.rand(120, 120, generator=torch.Generator().manual_seed(0))


def lookup(src, dst):
    assert len(src) <= 100
    return TABLE[src, dst]


def by_definition(metric, split):
    table = TABLE.numpy()
    if metric == "mrr":
        src = split["source_node"]
        true = table[src, split["target_node"]][:, None]
        return np.mean(1 / (1 + (table[src[:, None], split["target_node_neg"]] > true).sum(1)))
    wins = table[tuple(split["edge"].T)][:, None] > table[tuple(split["edge_neg"].T)]
    return wins.mean() if metric == "rocauc" else np.mean((~wins).sum(1) < int(metric[5:]))


@pytest.mark.parametrize("name", SPLIT_FOLDERS)
def test_links_and_metrics(tmp_path, capsys, name):
    splits = write_ogb_folder(tmp_path, name)
    allowed = set(torch.serialization.get_safe_globals())
    files = set(tmp_path.rglob("*"))
    dataset = OGBLinks(name, tmp_path)
    assert set(tmp_path.rglob("*")) == files  # So a read-only mount serves.
    assert set(torch.serialization.get_safe_globals()) == allowed
    assert capsys.readouterr() == ("", "")

    train = splits["train"]
    if dataset.directed:
        expected = set(zip(train["source_node"], train["target_node"], strict=True))
    else:
        expected = {pair for u, v in train["edge"] for pair in ((u, v), (v, u))}
    assert sorted(map(tuple, dataset.train().edge_index.T.tolist())) == sorted(expected)
    for split in ("valid", "test"):
        result = dataset.evaluate(lookup, split, chunk_size=100)
        assert result == pytest.approx(by_definition(dataset.metric, splits[split]))
    with pytest.raises(ValueError, match="NaN"):
        dataset.evaluate(lambda src, dst: src * torch.nan, "test")


@pytest.mark.parametrize("keys", [["train"], ["train", "valid"]])
def test_collab_sums_its_weights(tmp_path, keys):
    splits, expected = write_ogb_folder(tmp_path, "ogbl-collab"), Counter()
    for key in keys:
        for (u, v), weight in zip(splits[key]["edge"], splits[key]["weight"], strict=True):
            expected.update({(u, v): weight, (v, u): weight})
    data = OGBLinks("collab", tmp_path).train(with_validation="valid" in keys)
    pairs = map(tuple, data.edge_index.T.tolist())
    assert dict(zip(pairs, data.edge_weight.tolist(), strict=True)) == expected


def test_misuse_is_refused(tmp_path):
    write_ogb_folder(tmp_path, "ogbl-ppa", num_negatives=99)
    dataset = OGBLinks("ogbl-ppa", tmp_path)
    with pytest.raises(ValueError, match="only on ogbl-collab"):
        dataset.train(with_validation=True)
    with pytest.raises(ValueError, match=r"at least 100 negatives.*has 99"):
        dataset.evaluate(lookup, "test", chunk_size=100)
    with pytest.raises(ValueError, match="one number for each"):
        dataset.evaluate(lambda src, dst: torch.zeros(1), "test")
    with pytest.raises(ValueError, match="Choose from"):
        OGBLinks("ogbl-unheard", tmp_path)


def test_one_split_file_may_hold_tensors(tmp_path):
    splits = write_ogb_folder(tmp_path, "ogbl-vessel")
    tensors = {part: {k: torch.tensor(v) for k, v in own.items()} for part, own in splits.items()}
    torch.save(tensors, tmp_path / "ogbl_vessel/split/spatial/split_dict.pt")
    result = OGBLinks("vessel", tmp_path).evaluate(lookup, "test", chunk_size=100)
    assert result == pytest.approx(by_definition("rocauc", splits["test"]))


def test_memory_is_checked_before_parsing(tmp_path, monkeypatch):
    write_ogb_folder(tmp_path, "ogbl-citation2")
    folder = tmp_path / "ogbl_citation2"
    np.savetxt(folder / "raw/num-node-list.csv.gz", [2_927_963], fmt="%d")
    np.savetxt(folder / "raw/num-edge-list.csv.gz", [30_387_995], fmt="%d")
    (folder / "split/time/train.pt").write_text("Parsing this would fail.")
    monkeypatch.setattr(memory, "free_memory", lambda: 8 * 10**9)
    with pytest.raises(MemoryError, match=r"fit needs about 1\d\.\d GB"):
        OGBLinks("citation2", tmp_path, settings={})
    monkeypatch.setattr(machine, "free_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="opening ogbl-citation2"):
        OGBLinks("citation2", tmp_path)


def test_a_missing_folder_names_the_address(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"ddi\.zip.*ogbl_ddi"):
        OGBLinks("ogbl-ddi", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("file", "cut"),
    [("RELEASE_v1.txt", False)]
    + [(f, cut) for f in ("raw/num-node-list.csv.gz", "split/target/test.pt") for cut in (0, 1)],
)
def test_half_a_download_deletes_nothing(tmp_path, file, cut):
    write_ogb_folder(tmp_path, "ogbl-ddi")
    path = tmp_path / "ogbl_ddi" / file
    if cut:
        path.write_bytes(path.read_bytes()[:20])
    else:
        path.unlink()
    before = set(tmp_path.rglob("*"))
    with pytest.raises(OSError, match=r"ddi\.zip"):
        OGBLinks("ogbl-ddi", tmp_path)
    assert before <= set(tmp_path.rglob("*"))


def test_pickled_objects_are_not_loaded(tmp_path):
    class Trace:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    write_ogb_folder(tmp_path, "ogbl-ddi")
    torch.save(Trace(), tmp_path / "ogbl_ddi/split/target/test.pt")
    with pytest.raises(OSError, match="plain arrays"):
        OGBLinks("ogbl-ddi", tmp_path)
    assert not (tmp_path / "unpickled").exists()


def test_ogb_is_imported_late_and_checks_no_version(tmp_path):
    # A stand-in for `outdated`, so that even a failure here stays off the network.
    (tmp_path / "outdated.py").write_text("def check_outdated(*args): return False, ''")
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from pyg_jp.datasets.ogb_loader import import_ogb\n"
        "print('ogb' in sys.modules)\n"
        "import_ogb()\n"
        "print(hasattr(sys.modules['ogb.version'], 'thread'), 'outdated' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["False"] * 3


def test_common_neighbours_match_the_ddi_leaderboard(mirror):
    source = mirror / "ogb" / "ogbl_ddi"
    if not source.is_dir():
        pytest.skip("the mirror has no ogb/ogbl_ddi")
    dataset = OGBLinks("ogbl-ddi", source.parent)
    data = dataset.train()
    assert (data.num_nodes, data.num_edges) == (4267, 2 * 1067911)
    adjacency = np.zeros((4267, 4267), dtype=bool)
    adjacency[tuple(data.edge_index.numpy())] = True
    bits = np.packbits(adjacency, axis=1)

    def common(src, dst):
        return torch.from_numpy(np.bitwise_count(bits[src] & bits[dst]).sum(1, dtype=np.int64))

    assert dataset.evaluate(common, "valid") == pytest.approx(0.0947, abs=5e-5)
    assert dataset.evaluate(common, "test") == pytest.approx(0.1773, abs=5e-5)
