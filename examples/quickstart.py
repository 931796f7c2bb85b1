"""Fits, evaluates and recommends on a real graph that networkx ships. Needs no network.

The graph joins the characters of Les Misérables who share a chapter (Knuth, 1993).
"""

import networkx as nx

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit


def main() -> None:
    table = nx.to_pandas_edgelist(nx.les_miserables_graph())
    data = read_edges(table, src="source", dst="target", bipartite=False)

    train, _, test = LinkSplit(num_val=0.0, num_test=0.2, neg_sampling_ratio=1.0)(data)
    report = LinkPredictor().fit(train).evaluate(test, k=10, baselines=True)
    print("On a fifth of the links, held out:")
    print(report[["recall@10", "ndcg@10", "auc"]].round(3))

    predictor = LinkPredictor().fit(data)
    best = predictor.recommend("Cosette", k=3)
    print("\nTrained on all links, whom Cosette should meet:")
    print(best.round(2).to_string(index=False))
    print(f"\nWhy {best.dst[0]}:")
    print(predictor.explain("Cosette", best.dst[0]).head(3).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
