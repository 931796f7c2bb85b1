"""Ranks each event of a stream from all that came before it, split 70/15/15 by time.

python examples/stream.py --tgb tgbl-wiki                 # needs py-tgb, which downloads the data
python examples/stream.py events.csv --src user --dst page --time time
"""

import argparse

import numpy as np
import torch
from torch_geometric.data import Data, TemporalData

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit


def on_table(options: argparse.Namespace) -> None:
    data = read_edges(
        options.table, options.src, options.dst, time=options.time, directed=options.directed
    )
    train, _, test = LinkSplit(0.15, 0.15, by="time", repeats=True, directed=options.directed)(data)
    predictor = LinkPredictor(directed=options.directed, next_events=True).fit(train)
    print(predictor.evaluate(test, k=10, baselines=True, stream=options.batch).round(4))


def on_tgb(options: argparse.Namespace) -> None:
    """With TGB's own negatives and evaluator. Each batch is scored, and then appended."""
    from tgb.linkproppred.dataset_pyg import PyGLinkPropPredDataset
    from tgb.linkproppred.evaluate import Evaluator

    dataset = PyGLinkPropPredDataset(name=options.tgb, root=options.root)
    events = TemporalData(dataset.src, dataset.dst, dataset.ts)
    dataset.load_val_ns()
    dataset.load_test_ns()
    # With every node named from the start, those that first appear later can be scored too.
    nodes = int(max(events.src.max(), events.dst.max())) + 1
    early = events[dataset.train_mask]
    train = Data(edge_index=early.edge_index, edge_time=early.t, num_nodes=nodes)
    predictor = LinkPredictor(directed=True, next_events=True).fit(train)
    evaluator = Evaluator(name=options.tgb)

    for split, mask in (("val", dataset.val_mask), ("test", dataset.test_mask)):
        later, values = events[mask], []
        for start in range(0, later.num_events, options.batch):
            batch = later[start : start + options.batch]
            negatives = dataset.negative_sampler.query_batch(
                batch.src, batch.dst, batch.t, split_mode=split
            )
            for src, dst, time, others in zip(
                batch.src, batch.dst, batch.t, negatives, strict=True
            ):
                scores = predictor.score(src, torch.cat([dst[None], torch.tensor(others)]), time)
                given = {"y_pred_pos": scores[:1].numpy(), "y_pred_neg": scores[1:].numpy()}
                result = evaluator.eval(given | {"eval_metric": [dataset.eval_metric]})
                values.append(result[dataset.eval_metric])
            predictor.update(batch, steps=0)
        print(f"{split} {dataset.eval_metric}: {np.mean(values):.4f}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("table", nargs="?", help="a file with a row for each event")
    source.add_argument("--tgb", metavar="NAME", help="a data set of the Temporal Graph Benchmark")
    parser.add_argument("--root", default="data/tgb", help="where TGB keeps its data")
    for column in ("src", "dst"):
        parser.add_argument(f"--{column}", help="the name of this column")
    parser.add_argument("--time", default=2, help="the name of this column, by default the third")
    parser.add_argument("--directed", action="store_true", help="for one kind of node")
    parser.add_argument("--batch", type=int, default=200, help="events that are scored together")
    options = parser.parse_args(arguments)
    (on_tgb if options.tgb else on_table)(options)


if __name__ == "__main__":
    main()
