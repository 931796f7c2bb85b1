"""Small generated data in the layouts of the real data sets that the manual uses."""

import hashlib
import json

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
    write_ogb_folder(root, "ogbl-ddi")
    monkeypatch.setenv("PYG_JP_DATA_MIRROR", str(root))


def triples(lists):
    return "".join(f"{u + 1} {item + 1} 1\n" for u, own in enumerate(lists) for item in own)


def rows(lists):
    return "".join(f"{user} {' '.join(map(str, own))}\n" for user, own in enumerate(lists))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return hashlib.sha256(text.encode()).hexdigest()
