"""Many relations: knowledge graphs beside two ComplEx peers, and a shop's views and carts."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import in_new_process, parser, show, timed
from graphs import GRAPHS
from torch_geometric.data import Data
from torch_geometric.nn import ComplEx

from pyg_jp import LinkPredictor, read_edges

FOLDERS = {"UMLS": "umls", "CoDEx-S": "codex_s", "WN18RR": "wn18rr", "FB15k-237": "fb15k237"}


def tables(root: Path, name: str) -> list[pd.DataFrame]:
    files = (next((root / FOLDERS[name]).glob(f"{p}.txt*")) for p in ("train", "valid", "test"))
    return [pd.read_csv(file, sep="\t", header=None, dtype=str) for file in files]


def ours(root: Path, name: str) -> dict[str, float]:
    parts = tables(root, name)
    train, val, test = (read_edges(t, src=0, relation=1, dst=2, bipartite=False) for t in parts)
    seconds, predictor = timed(lambda: LinkPredictor().fit(train, val))
    return predictor.evaluate(test) | {"fit, s": seconds}


def peers(root: Path) -> pd.DataFrame:
    """On CoDEx-S, each setting of a peer trains for ten times our time.

    Validation chooses the setting and the stopping point, and its time is not counted.
    """
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import ComplEx as PyKeenComplEx
    from pykeen.regularizers import LpRegularizer
    from pykeen.training import LCWATrainingLoop
    from pykeen.triples import TriplesFactory

    ours(root, "UMLS")  # Loads the kernels.
    rows = {"pyg_jp": ours(root, "CoDEx-S")}
    budget, parts = 10 * rows["pyg_jp"]["fit, s"], [t.to_numpy() for t in tables(root, "CoDEx-S")]
    first = TriplesFactory.from_labeled_triples(parts[0], create_inverse_triples=True)
    triples = [first.map_triples(part) for part in parts]

    def pykeen(weight: float):
        penalty = LpRegularizer(weight=weight, p=3, normalize=True)
        model = PyKeenComplEx(
            triples_factory=first,
            embedding_dim=128,
            loss="crossentropy",
            random_seed=0,
            regularizer=penalty,
        )
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.01)
        optimizer = torch.optim.Adagrad(model.parameters(), 0.1)
        loop = LCWATrainingLoop(model=model, triples_factory=first, optimizer=optimizer)
        epochs = iter(range(5, 10**6, 5))

        def train() -> None:
            loop.train(first, next(epochs), 512, continue_training=True, use_tqdm=False)

        def mrr(part: int) -> float:
            options = {"additional_filter_triples": triples, "use_tqdm": False, "batch_size": 512}
            result = RankBasedEvaluator().evaluate(model, triples[part], **options)
            return result.get_metric("both.realistic.inverse_harmonic_mean_rank")

        return train, mrr

    def pyg(lr: float):
        model = ComplEx(first.num_entities, first.real_num_relations, 128)
        optimizer = torch.optim.Adagrad(model.parameters(), lr, weight_decay=1e-6)

        def train() -> None:
            for _ in range(10):
                for batch in triples[0][torch.randperm(len(triples[0]))].split(1000):
                    optimizer.zero_grad()
                    model.loss(*batch.T).backward()
                    optimizer.step()

        @torch.no_grad()
        def mrr(part: int) -> float:
            nodes = torch.complex(model.node_emb.weight, model.node_emb_im.weight)
            maps = torch.complex(model.rel_emb.weight, model.rel_emb_im.weight)
            (head, relation, tail), every, ranks = triples[part].T, torch.cat(triples), []
            for asked, answer, turn, end in ((head, tail, maps, 0), (tail, head, maps.conj(), 2)):
                scores = (nodes[asked] * turn[relation] @ nodes.conj().T).real
                own = scores[range(len(answer)), answer, None]
                same = (asked[:, None] == every[:, end]) & (relation[:, None] == every[:, 1])
                row, fact = same.nonzero().T
                scores[row, every[fact, 2 - end]] = -torch.inf
                ranks.append(1 + (scores > own).sum(1))
            return float((1 / torch.cat(ranks)).mean())

        return train, mrr

    def best(train, mrr) -> tuple[float, float]:
        spent, found = 0.0, (0.0, 0.0)
        while (spent := spent + timed(train)[0]) <= budget:
            if (value := mrr(1)) > found[0]:
                found = value, mrr(2)
        return found

    for name, make, grid in (("PyKEEN", pykeen, (0.01, 0.1)), ("PyG", pyg, (0.03, 0.2))):
        rows[name] = {"mrr": max(best(*make(one)) for one in grid)[1], "fit, s": budget}
    return pd.DataFrame(rows).T[["mrr", "fit, s"]]


def shop(root: Path) -> dict[str, float]:
    """HR@10 of each user's last purchase on Taobao."""
    files = {"buy": "buy.txt", "cart": "cart.txt.gz", "view": "view.txt.gz", "test": "test.txt"}
    read = {
        n: pd.read_csv(root / "taobao" / f, sep=" ", names=["user", "item"])
        for n, f in files.items()
    }
    test = read_edges(read.pop("test"))
    log = pd.concat(read, names=["action"]).reset_index(0)
    data = read_edges(log, "user", "item", relation="action")
    seconds, predictor = timed(lambda: LinkPredictor(edge_type="buy").fit(data))
    alone = LinkPredictor().fit(read_edges(read["buy"]))
    result = predictor.evaluate(test, 10)
    figures = {"HR@10": result["hit_ratio@10"], "users": result["sources"], "fit, s": seconds}
    return figures | {"purchases alone": alone.evaluate(test, 10)["hit_ratio@10"]}


def safety(root: Path) -> pd.DataFrame:
    """Recall@20 beside a second relation, over that without it. The mean of three seeds."""

    def ratios(name: str, seed: int) -> dict[str, float]:
        train, test = GRAPHS[name](root, seed)
        src, _, dst = key = train.edge_types[0]
        links, held = train[key].edge_index, test[key].edge_label_index[:, test[key].edge_label > 0]
        sizes, generator = (train[src].num_nodes, train[dst].num_nodes), torch.manual_seed(seed)
        noise = torch.stack([torch.randint(n, links[0].shape, generator=generator) for n in sizes])
        recalls = {}
        for second, index in {
            "none": None,
            "noise": noise,
            "copy": torch.cat([links, held], 1),
        }.items():
            data = train.clone()
            if index is not None:
                data[src, second, dst].edge_index = index
            recalls[second] = (
                LinkPredictor(seed=seed, edge_type=key).fit(data).evaluate(test)["recall@20"]
            )
        return {second: recall / recalls["none"] for second, recall in recalls.items()}

    names = ("LastFM", "MovieLens", "CiteULike")
    return pd.DataFrame({n: pd.DataFrame([ratios(n, s) for s in range(3)]).mean() for n in names})


def biokg_seconds() -> float:
    """Generated: as many facts, nodes and relations as ogbl-biokg, in communities of 500 nodes."""
    rng, count = np.random.default_rng(0), 4_762_678
    ends = rng.integers(188, size=count) * 500 + (rng.random((2, count)) ** 3 * 500).astype(int)
    relation = torch.from_numpy((rng.random(count) ** 3 * 51).astype(int))
    data = Data(edge_index=torch.from_numpy(ends % 93_773), edge_type=relation, num_nodes=93_773)
    return timed(lambda: LinkPredictor().fit(data))[0]


def biokg(_: Path) -> dict[str, float]:
    return dict(zip(("fit, s", "peak GB"), in_new_process(biokg_seconds), strict=True))


PARTS = {name: (lambda root, name=name: ours(root, name)) for name in FOLDERS}
PARTS |= {"peers": peers, "Taobao": shop, "safety": safety, "biokg": biokg}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for name in options.only:
        show(name, PARTS[name](Path(options.root)))
