"""Node features as one more signal: link prediction on Cora, with and without its papers' words.

python examples/features.py --root data
"""

import argparse
from collections.abc import Sequence

from torch_geometric.datasets import Planetoid

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where PyG keeps or downloads Cora")
    data = Planetoid(parser.parse_args(argv).root, "Cora")[0]
    train, _, test = LinkSplit(0.0, 0.1, neg_sampling_ratio=1.0)(data)

    links_alone = LinkPredictor(signals=["embedding", "paths", "popularity"]).fit(train)
    default = LinkPredictor().fit(train)  # It uses `x`, because the graph has it.
    for name, predictor in (("Links alone", links_alone), ("With features", default)):
        result = predictor.evaluate(test)
        print(f"{name}: AUC {result['auc']:.3f}, Recall@20 {result['recall@20']:.3f}")
        print(predictor.summary(), end="\n\n")

    best = default.recommend(0, k=1).dst.item()
    print(f"Why paper 0 should be linked to paper {best}:")
    print(default.explain(0, best).groupby("signal").contribution.sum().round(2).to_string())


if __name__ == "__main__":
    main()
