"""The broad structure of the graph, from the trained embedding."""

from collections.abc import Iterator

from pyg_jp.signals.base import Evidence, Term, signal
from pyg_jp.signals.embedding.scorer import Embedding
from pyg_jp.signals.vectors import imputed


@signal("embedding")
def terms(evidence: Evidence) -> Iterator[Term]:
    yield Term("product", lambda: completed(evidence))


def completed(evidence: Evidence) -> Embedding:
    """The embedding, in which a node without links has the rows that its features predict."""
    embedding = evidence.embedding
    if embedding is None:
        raise ValueError('this model has no embedding; fit with "embedding" among its signals')
    if not evidence.vectors:
        return embedding
    sides = (("src", embedding.src, 1), ("dst", embedding.dst, 0))
    return embedding.with_rows(
        *(
            imputed(
                rows, evidence.likes.sum(axis) > 0, evidence.new(side), evidence.vectors_at(side)
            )
            for side, rows, axis in sides
        )
    )
