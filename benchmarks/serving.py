"""Fold-in and update against retraining, and whether explanations name what matters."""

import copy

import pandas as pd
import torch
from common import median_seconds, parser, show, timed

from pyg_jp import LinkPredictor
from pyg_jp.data.labels import held_out, training_links
from pyg_jp.datasets import Gowalla, LastFM2K
from pyg_jp.scorers.embedding import Embedding, graph_of


def fold_in(root: str) -> dict[str, float]:
    """Recall@20 of a tenth of LastFM's users, left out of training or not, over five seeds."""
    train, _, test = LastFM2K(root).splits()
    links = training_links(train)
    known, truth = (
        pd.Series(part.index[1]).groupby(part.index[0].numpy()).agg(set)
        for part in (links, held_out(test, links).links)
    )
    rows = []
    for seed in range(5):
        order = torch.randperm(links.src.size, generator=torch.Generator().manual_seed(seed))
        out = order[: len(order) // 10]
        rest = links.select(~torch.isin(links.index[0], out)).to_data()
        without, retrained = (LinkPredictor(seed=seed).fit(data) for data in (rest, train))
        for user in set(out.tolist()) & set(known.index) & set(truth.index):
            lists = {
                "fold-in": without.recommend(history=known[user], k=20),
                "retrained": retrained.recommend(user, k=20),
            }
            rows.append(
                {n: t.dst.isin(truth[user]).sum() / len(truth[user]) for n, t in lists.items()}
            )
    recall = pd.DataFrame(rows).mean()
    return dict(recall) | {"fold-in / retrained": recall["fold-in"] / recall["retrained"]}


def update(root: str) -> dict[str, float]:
    """Gowalla without a random 10% of its links and 2% of its users, which are then added."""
    train, _, test = Gowalla(root).splits()
    links, generator = training_links(train), torch.Generator().manual_seed(0)
    late = torch.rand(links.num_links, generator=generator) < 0.1
    late |= (torch.rand(links.src.size, generator=generator) < 0.02)[links.index[0]]
    stale, new = LinkPredictor().fit(links.select(~late).to_data()), links.select(late).to_data()
    updated = copy.deepcopy(stale)
    update_seconds, _ = timed(lambda: updated.update(new))
    fit_seconds, retrained = timed(lambda: LinkPredictor().fit(train))
    models = {"stale": stale, "updated": updated, "retrained": retrained}
    recall = {name: model.evaluate(test)["recall@20"] for name, model in models.items()}

    history = links.index[1, links.index[0] == 0]
    ask = {"one": lambda: retrained.recommend(history=history, k=20)}
    first, later = timed(ask["one"])[0], median_seconds(ask, 20)["one"]
    gap = recall["retrained"] - recall["stale"]
    return recall | {
        "share of the gap recovered": (recall["updated"] - recall["stale"]) / gap,
        "update time / fit time": update_seconds / fit_seconds,
        "fit time / one fold-in": fit_seconds / later,
        "fit time / the first fold-in": fit_seconds / first,
    }


def explain(root: str) -> dict[str, float]:
    """How far 200 LastFM users' top scores fall when a link is cut and the rest propagate anew."""
    predictor = LinkPredictor().fit(LastFM2K(root).splits()[0])
    fitted, rows = predictor.fitted, []
    for user, item, _, score in predictor.recommend(k=1).sample(200, random_state=0).to_numpy():
        user, item = int(user), int(item)
        table = predictor.explain(user, item)
        row, via = {"error of the sum": abs(table.contribution.sum() - score)}, table.via.dropna()
        for name, cut in {
            "top": via[:1],
            "random": via.sample(frac=1, random_state=user)[:1],
        }.items():
            keep = (fitted.links.index[0] != user) | ~torch.isin(
                fitted.links.index[1], torch.tensor(cut.tolist(), dtype=torch.long)
            )
            graph = graph_of(fitted.links.select(keep), fitted.settings, predictor.device)
            factors = Embedding(fitted.embedding.model, graph)
            row[f"drop without the {name} link"] = score - float(
                factors.src[user] @ factors.dst[item]
            )
        rows.append(row)
    table = pd.DataFrame(rows)
    return dict(table.mean()) | {"error of the sum": table["error of the sum"].max()}


PARTS = {"fold-in": fold_in, "update": update, "explain": explain}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for name in options.only:
        show(name, PARTS[name](options.root))
