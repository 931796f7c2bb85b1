"""Small generated data sets in the folder layout of OGB."""

from pathlib import Path

import numpy as np
import torch

SPLIT_FOLDERS = {
    "ogbl-ddi": "target",
    "ogbl-collab": "time",
    "ogbl-ppa": "throughput",
    "ogbl-citation2": "time",
    "ogbl-vessel": "spatial",
}


def write_ogb_folder(root, name, *, num_nodes=120, num_negatives=150, seed=0):
    """Write a graph of four communities as `name` under `root`, and return its split arrays."""
    rng = np.random.default_rng(seed)
    community = np.arange(num_nodes) % 4
    chance = np.where(community[:, None] == community, 0.5, 0.01)
    linked = rng.random(chance.shape) < chance
    allowed = ~np.eye(num_nodes, dtype=bool)
    if name != "ogbl-citation2":
        allowed = np.triu(allowed)
    links = rng.permutation(np.argwhere(linked & allowed))
    non_links = np.argwhere(~linked & allowed)
    held = len(links) // 10
    parts = {"train": links[2 * held :], "valid": links[:held], "test": links[held : 2 * held]}
    if name == "ogbl-collab":
        # Authors work together again in other years, and in either order.
        again = parts["train"][:10, ::-1]
        parts = {key: np.concatenate([pairs, again]) for key, pairs in parts.items()}

    splits = {}
    for year, (key, pairs) in enumerate(parts.items(), start=2017):
        if name == "ogbl-citation2":
            split = {"source_node": pairs[:, 0].copy(), "target_node": pairs[:, 1].copy()}
            if key != "train":
                free = [np.flatnonzero(~linked[src] & allowed[src]) for src in pairs[:, 0]]
                split["target_node_neg"] = np.stack([rng.choice(f, num_negatives) for f in free])
        else:
            split = {"edge": pairs}
            if key != "train":
                split["edge_neg"] = rng.choice(non_links, num_negatives, replace=False)
        if name == "ogbl-collab":
            split |= {"weight": rng.integers(1, 4, len(pairs)), "year": np.full(len(pairs), year)}
        splits[key] = split

    folder = Path(root) / name.replace("-", "_")
    split_folder = folder / "split" / SPLIT_FOLDERS[name]
    split_folder.mkdir(parents=True)
    for key, split in ({"split_dict": splits} if name == "ogbl-vessel" else splits).items():
        torch.save(split, split_folder / f"{key}.pt")
    _write_raw(folder / "raw", name, parts["train"], splits["train"], rng.random((num_nodes, 3)))
    (folder / "RELEASE_v1.txt").write_text("Generated data.\n")
    return splits


def _write_raw(raw, name, pairs, train, features):
    raw.mkdir()
    if name == "ogbl-vessel":
        np.savez(
            raw / "data.npz",
            edge_index=pairs.T,
            num_nodes_list=[len(features)],
            num_edges_list=[len(pairs)],
            node_feat=features,
            edge_feat=np.ones((len(pairs), 2)),
        )
        return
    tables = {"edge": pairs, "num-node-list": [len(features)], "num-edge-list": [len(pairs)]}
    if name != "ogbl-ddi":
        tables["node-feat"] = features
    if name == "ogbl-collab":
        tables |= {"edge_weight": train["weight"], "edge_year": train["year"]}
    if name == "ogbl-citation2":
        tables["node_year"] = np.full(len(features), 2017)
    for table, values in tables.items():
        np.savetxt(raw / f"{table}.csv.gz", values, fmt="%s", delimiter=",")


def write_ogb_facts(root, name, *, size=60, num_negatives=20):
    """Two relations that each keep to communities of five, in biokg's or wikikg2's layout."""
    rng, typed = np.random.default_rng(0), name == "ogbl-biokg"
    group = np.arange(size) // 5
    near = [group[:, None] == group, group[:, None] == (group + 1) % group.max()]
    facts = rng.permutation(np.argwhere(np.stack(near) & (rng.random((2, size, size)) < 0.8)))
    folder = Path(root) / name.replace("-", "_")
    split_folder = folder / "split" / ("random" if typed else "time")
    split_folder.mkdir(parents=True)
    parts = {"train": facts[80:], "valid": facts[:40], "test": facts[40:80]}
    for key, (relation, head, tail) in ((key, part.T.copy()) for key, part in parts.items()):
        split = {"head": head, "relation": relation, "tail": tail}
        if typed:
            split["head_type"] = ["drug"] * len(head)
            split["tail_type"] = [["drug", "protein"][one] for one in relation]
        for end in ("head_neg", "tail_neg") if key != "train" else ():
            split[end] = rng.integers(size, size=(len(head), num_negatives))
        torch.save(split, split_folder / f"{key}.pt")
    (raw := folder / "raw").mkdir()
    if typed:
        header = {"header": "drug,protein", "comments": ""}
        np.savetxt(raw / "num-node-dict.csv.gz", [[size, size]], "%d", ",", **header)
    else:
        np.savetxt(raw / "num-node-list.csv.gz", [size], "%d")
        np.savetxt(raw / "num-edge-list.csv.gz", [len(facts) - 80], "%d")
    (folder / "RELEASE_v1.txt").write_text("Generated data.\n")
