"""Three user-item data sets with their published splits."""

import json
import os
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData, InMemoryDataset

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.relation import relation_of
from pyg_jp.data.pyg.writing import write_split
from pyg_jp.datasets.download import fetch
from pyg_jp.transforms import LinkSplit

_LIGHTGCN = (
    "https://raw.githubusercontent.com/gusye1234/LightGCN-PyTorch/"
    "947ca2b3b1d2d3545b114145710cb06c4e57b3d2/data"
)


class UserItemDataset(InMemoryDataset):
    """One `HeteroData` of users and items. `dataset[0]` has every link; see also `splits`.

    The raw files are checked and parsed at each opening. That takes under a second, and leaves
    no `processed` folder to go stale or to be unpickled.

    Args:
        root: The files are kept in `<root>/<name>/raw`.
        transform: Applied to `dataset[0]`.
    """

    name: ClassVar[str]
    url: ClassVar[str]
    #: The SHA-256 of the training file, of the validation file if any, and of the test file.
    checksums: ClassVar[dict[str, str]]
    num_users: ClassVar[int]
    num_items: ClassVar[int]

    def __init__(self, root: str | os.PathLike[str], transform: Callable | None = None) -> None:
        super().__init__(os.fspath(root), transform)
        fetch(self.name, self.url, self.checksums, Path(self.raw_dir))
        users, items = Nodes("user", self.num_users), Nodes("item", self.num_items)
        self._parts = [
            Links.merged("bipartite", users, items, *self._read(Path(path)))
            for path in self.raw_paths
        ]
        self.data, self.slices = self.collate([reduce(Links.union, self._parts).to_data()])

    @property
    def raw_dir(self) -> str:
        return os.path.join(self.root, self.name, "raw")

    @property
    def raw_file_names(self) -> list[str]:
        return list(self.checksums)

    def splits(
        self, num_val: float = 0.0, seed: int = 0
    ) -> tuple[HeteroData, HeteroData | None, HeteroData]:
        """`(train, val, test)`, laid out like the output of `LinkSplit`.

        `val` is the published validation set. Without one, it is `num_val` (a fraction or a
        count) of the training links, drawn with `seed`, or None if that is 0.
        """
        carve = LinkSplit(num_val, 0, seed=seed)
        training, *validation, test = self._parts
        known = reduce(Links.union, validation, training)
        data = known.to_data()
        relation = relation_of(data)
        if num_val and not validation:
            train, val, _ = carve(data)
        else:
            train = write_split(data, relation, HeldOut(training, training), "train")
            val = None
            if validation:
                val = write_split(data, relation, HeldOut(training, validation[0]), "val")
        return train, val, write_split(data, relation, HeldOut(known, test), "test")

    def _read(self, path: Path) -> tuple[Tensor, Tensor | None]:
        """The pairs in one raw file, and their weights."""
        raise NotImplementedError


class LastFM2K(UserItemDataset):
    """Artists played by Last.fm users (HetRec 2011), as split by He et al. 2020.

    With `weighted`, the play counts are the `edge_weight`. PyG's `LastFM` is other data.
    """

    name = "lastfm2k"
    url = f"{_LIGHTGCN}/lastfm"
    checksums: ClassVar[dict[str, str]] = {
        "data1.txt": "c82af3228cbbda2f55a39244de09ed93292894f1d0d9f1908ebb57e27598fded",
        "test1.txt": "de4417c0e6123284ce59a0934bcf5288ec1ec8774a18a1eef453c9952dfa48f9",
    }
    num_users, num_items = 1892, 4489

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable | None = None,
        *,
        weighted: bool = False,
    ) -> None:
        self.weighted = weighted
        super().__init__(root, transform)

    def _read(self, path: Path) -> tuple[Tensor, Tensor | None]:
        # Read as floats, because some counts are written like 3.2466e+05.
        table = torch.from_numpy(np.loadtxt(path, ndmin=2)).T
        return table[:2].long() - 1, table[2].float() if self.weighted else None


class Elect(UserItemDataset):
    """Amazon electronics reviews, as processed and split by Yu and Qin 2020."""

    name = "elect"
    url = (
        "https://raw.githubusercontent.com/Wenhui-Yu/NBPO/"
        "d2187a12970fb9f122f81625bcf80cd9fda16d38/dataset/amazon"
    )
    checksums: ClassVar[dict[str, str]] = {
        "train_data.json": "9feb28fdce1eceb15bcb6700a4bbda85ccffef9ef6878d1f908dfd50e4f0de0a",
        "validation_data.json": "550a4128b8c4c761b352c93304c21556f6c247d6ea988e171c3bf11fb4fb65b7",
        "test_data.json": "974a2774ef047aecbde3e5118a7138dac80ebe29a3d034952a7f0a49ed2b0911",
    }
    num_users, num_items = 1435, 1522

    def _read(self, path: Path) -> tuple[Tensor, None]:
        items = json.loads(path.read_text())
        return _pairs(range(len(items)), items), None


class Gowalla(UserItemDataset):
    """Places where Gowalla users checked in, as split in He et al. 2020."""

    name = "gowalla"
    url = f"{_LIGHTGCN}/gowalla"
    checksums: ClassVar[dict[str, str]] = {
        "train.txt": "7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62",
        "test.txt": "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
    }
    num_users, num_items = 29858, 40981

    def _read(self, path: Path) -> tuple[Tensor, None]:
        lines = [list(map(int, line.split())) for line in path.read_text().splitlines()]
        return _pairs([line[0] for line in lines], [line[1:] for line in lines]), None


def _pairs(users: Sequence[int], items: list[list[int]]) -> Tensor:
    src = np.repeat(users, [len(own) for own in items])
    return torch.from_numpy(np.stack([src, [item for own in items for item in own]]))
