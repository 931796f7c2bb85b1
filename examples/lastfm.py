"""Shows that one propagation is one autograd step, then measures the paper's methods and ours.

python examples/lastfm.py                                    # three seeds, untuned
python examples/lastfm.py --steps 5 --seeds 1                # a quick look
python examples/lastfm.py --tune --seeds 5                   # the paper's whole protocol
python examples/lastfm.py --tune --seeds 5 --dataset elect
"""

import argparse
import timeit
from collections.abc import Sequence

import pandas as pd
import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_undirected

from pyg_jp import JustPropagate, LinkPredictor
from pyg_jp.datasets import Elect, LastFM2K

DATASETS = {"lastfm": LastFM2K, "elect": Elect}
NAMES = {
    "mf": "MF",
    "line": "LINE",
    "deepwalk": "DeepWalk",
    "lightgcn": "LightGCN",
    "auto": "Our default",
}
METRICS = ["precision@20", "recall@20", "ndcg@20"]
#: Appendix E of arXiv:2410.21325, in the order of METRICS. It has no LINE and no DeepWalk.
PUBLISHED = {
    "lastfm": {"mf": (0.0302, 0.1112, 0.0767), "lightgcn": (0.0557, 0.1981, 0.1468)},
    "elect": {"mf": (0.0079, 0.0547, 0.0321), "lightgcn": (0.0157, 0.1125, 0.0652)},
}


def compare_one_step(train: HeteroData, lr: float = 0.1) -> None:
    """Steps PyG's LightGCN by backpropagation and ours by propagation, from the same start."""
    torch.manual_seed(0)
    users, items = train["user"].num_nodes, train["item"].num_nodes
    links = train["user", "item"].edge_index + torch.tensor([[0], [users]])
    negatives = torch.stack([links[0], users + torch.randint_like(links[1], items)])
    edge_index, pairs = to_undirected(links), torch.cat([links, negatives], dim=1)
    labels = (torch.arange(pairs.size(1)) < links.size(1)).float()

    theirs, ours = LightGCN(users + items, 64, 3), JustPropagate(users + items, 64, 3, lr=lr)
    start = torch.nn.init.normal_(theirs.embedding.weight, std=0.1).detach().clone()
    ours.load_state_dict(theirs.state_dict())
    optimizer, graph = torch.optim.SGD(theirs.parameters(), lr), ours.prepare(edge_index)

    def by_autograd() -> None:
        optimizer.zero_grad()
        scores = theirs(edge_index, pairs)
        F.binary_cross_entropy_with_logits(scores, labels, reduction="sum").backward()
        optimizer.step()

    def by_propagation() -> None:
        ours.step(graph, negatives)

    by_autograd()
    by_propagation()
    moved = (theirs.embedding.weight.detach() - start).abs().max()
    difference = (theirs.embedding.weight - ours.embedding.weight).detach().abs().max()
    print(f"One step of LightGCN on {links.size(1):,} links, with the same start and negatives:")
    for name, step in (("PyG, by autograd", by_autograd), ("ours, by propagation", by_propagation)):
        print(f"  {name:<22}{1000 * min(timeit.repeat(step, number=1, repeat=3)):6.0f} ms")
    print(f"The step moves an entry by up to {moved:.1e}.")
    print(f"The two results differ by at most {difference:.1e}, in float32.\n")


def fit_seeds(
    method: str, train: HeteroData, val: HeteroData, args: argparse.Namespace
) -> list[LinkPredictor]:
    """One fit for each seed. The first tunes, if asked to, and the others reuse its settings."""
    tune = args.tune and method != "auto"  # Our default is shown as it comes.
    first = LinkPredictor(method, steps=args.steps).fit(train, val, tune=tune)
    settings = first.settings
    del settings["seed"], settings["max_steps"]  # Each seed finds its own stopping point.
    others = (LinkPredictor(seed=seed, **settings) for seed in range(1, args.seeds))
    return [first, *(predictor.fit(train, val) for predictor in others)]


def remark(predictor: LinkPredictor, args: argparse.Namespace, weak: bool) -> str:
    """How a row was trained. ``weak`` says that it is below popularity."""
    settings = predictor.settings
    if settings["method"] == "auto":
        return "untuned"
    if weak and args.steps is not None and args.steps < 100:
        return "cut short: still close to its random start"
    shown = ["lr", "num_layers"] if settings["method"] == "lightgcn" else ["lr"]
    chosen = ", ".join(f"{name}={settings[name]}" for name in shown)
    return f"{'tuned' if args.tune else 'untuned'}: {chosen}"


def show(name: str, cells: Sequence[str], note: str = "") -> None:
    print(f"{name:<13}{''.join(f'{cell:<19}' for cell in cells)}{note}".rstrip(), flush=True)


def summary(values: pd.Series) -> str:
    return f"{values.mean():.4f}" + (f" +- {values.std():.4f}" if len(values) > 1 else "")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root", default="data", help="where the data sets are kept")
    parser.add_argument("--dataset", choices=DATASETS, default="lastfm")
    parser.add_argument("--methods", choices=NAMES, nargs="+", default=list(NAMES))
    parser.add_argument("--tune", action="store_true", help="tune the presets' rate and layers")
    parser.add_argument("--seeds", type=int, default=3, help="average over this many seeds")
    parser.add_argument("--steps", type=int, help="run only this many steps, for a quick look")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    train, val, test = DATASETS[args.dataset](args.root).splits(num_val=0.1)
    assert val is not None

    compare_one_step(train)
    if args.steps is not None:
        print(
            f"A quick look: every fit stops after {args.steps} steps. The paper's plain gradient "
            "descent needs\n30 to 100, so leave out --steps to compare its methods.\n"
        )
    show(args.dataset, METRICS)
    default = LinkPredictor(steps=0).fit(train)
    popularity = default.evaluate(test, baselines=["popularity"]).loc["popularity"]
    show("Popularity", [f"{popularity[metric]:.4f}" for metric in METRICS])
    for method in args.methods:
        predictors = fit_seeds(method, train, val, args)
        results = pd.DataFrame([predictor.evaluate(test) for predictor in predictors])[METRICS]
        weak = results["recall@20"].mean() < popularity["recall@20"]
        note = remark(predictors[0], args, weak)
        show(NAMES[method], [summary(results[metric]) for metric in METRICS], note)
        if published := PUBLISHED[args.dataset].get(method):
            show("  paper", [f"{value:.4f}" for value in published], "tuned, and fully trained")
            if args.steps is None:
                gaps = results.mean().to_numpy() / published - 1
                show("  difference", [f"{gap:+.1%}" for gap in gaps])
    if "auto" in args.methods:
        settings = default.settings
        print(
            "\nOur default is LinkPredictor() as it comes, which is not one of the paper's methods."
            f"\nIt blends these signals, with weights fitted on held-out links: "
            f"{', '.join(default.blend)}.\nThe embedding is a LightGCN of {settings['num_layers']} "
            "layers. It is trained by the same propagation,\nbut with Adam, the "
            f"{settings['loss']} loss and new negatives at each step."
        )
    if not args.tune:
        print("To tune the paper's methods as it does, pass --tune.")


if __name__ == "__main__":
    main()
