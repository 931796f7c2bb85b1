"""Users whose links place them nowhere: those who share no like with anyone."""

import torch

from pyg_jp.data.links import Links
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.scorer import Embedding

#: What such a user keeps of their own row. Alone, a dislike would make it shun all that is popular.
OWN = 0.1


def as_average(embedding: Embedding, links: Links, settings: Settings) -> Embedding:
    """Gives them the others' mean row, whose list is about as good as the most popular items."""
    if links.kind != "bipartite" or settings.method != "auto":
        return embedding
    likes, placed = links.likes(), torch.full((links.src.size,), False)
    placed[likes.index[0, likes.in_degree()[likes.index[1]] > 1]] = True
    if placed.all() or not placed.any():
        return embedding
    rows, placed = embedding.src.clone(), placed.to(embedding.device)
    own = rows[:, : settings.embedding_dim]  # A bias follows these columns.
    own[~placed] = own[placed].mean(0) + OWN * own[~placed]
    return embedding.with_rows(rows, embedding.dst)
