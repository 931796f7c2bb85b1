"""Small generated data in the layouts of the real data sets that the manual uses."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
from ogb_folders import write_ogb_folder

from pyg_jp.datasets import Elect, Gowalla, LastFM2K

USERS, ITEMS = 60, 90


def write_mirror(root, monkeypatch):
    """Fills `root` as a data mirror, and makes the data sets' classes expect those files."""
    rng = np.random.default_rng(0)
    # Each user has 12 of the 30 items of one taste.
    lists = np.stack([3 * rng.permutation(ITEMS // 3)[:12] + user % 3 for user in range(USERS)])
    train, val, test = np.split(lists, [8, 10], axis=1)
    files = {
        LastFM2K: [triples(train), triples(test)],
        Elect: [json.dumps(part.tolist()) for part in (train, val, test)],
        Gowalla: [rows(train), rows(test)],
    }
    for dataset, texts in files.items():
        checksums = {
            file: write(root / dataset.name / file, text)
            for file, text in zip(dataset.checksums, texts, strict=True)
        }
        monkeypatch.setattr(dataset, "checksums", checksums)
        monkeypatch.setattr(dataset, "url", str(root / dataset.name))
        monkeypatch.setattr(dataset, "num_users", USERS)
        monkeypatch.setattr(dataset, "num_items", ITEMS)
    write(root / "beauty/sequences.txt", rows(lists))
    messages = [(user, item, n) for n, (user, item) in enumerate(rng.integers(20, size=(300, 2)))]
    write(root / "networks/college_messages.txt", lines(messages))
    for name, part in (("train", train), ("valid", val), ("test", test)):
        facts = [
            (f"u{u}", f"r{item % 2}", f"i{item}") for u, own in enumerate(part) for item in own
        ]
        write(root / f"umls/{name}.txt", lines(facts, "\t"))
    for name in ("Cora", "CiteSeer"):
        write_planetoid(root / "planetoid" / name / "raw" / f"ind.{name.lower()}")
    write_ogb_folder(root, "ogbl-ddi")
    monkeypatch.setenv("PYG_JP_DATA_MIRROR", str(root))


def write_planetoid(stem, nodes=600):
    """PyG takes the first 10 nodes for training, 500 for validation, and the last 10 for tests."""
    write(Path(f"{stem}.test.index"), lines([n] for n in range(nodes - 10, nodes)))
    topics = np.eye(3, dtype=np.float32)[np.arange(nodes) % 3]
    files = {"graph": {n: [(n + gap) % nodes for gap in (-6, -3, 3, 6)] for n in range(nodes)}}
    for prefix, part in (("", topics[:10]), ("all", topics[:-10]), ("t", topics[-10:])):
        files |= {f"{prefix}x": part, f"{prefix}y": part}
    for suffix, content in files.items():
        Path(f"{stem}.{suffix}").write_bytes(pickle.dumps(content))


def lines(table, separator=" "):
    return "".join(f"{separator.join(map(str, row))}\n" for row in table)


def triples(lists):
    return lines((u + 1, item + 1, 1) for u, own in enumerate(lists) for item in own)


def rows(lists):
    return lines((user, *own) for user, own in enumerate(lists))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return hashlib.sha256(text.encode()).hexdigest()
