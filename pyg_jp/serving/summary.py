"""What a fit used, in words."""

from pyg_jp.model.fitted import Fitted, weighted_terms
from pyg_jp.ops.checks import counted


def weights_by_signal(fitted: Fitted) -> dict[str, float]:
    """The sum of the weights of each signal's terms, but for those that rank nothing."""
    sums: dict[str, float] = {}
    for signal, term, weight in weighted_terms(fitted.evidence, fitted.lessons.weights):
        sums[signal] = sums.get(signal, 0.0) + weight * term.ranks
    return sums


def summary(fitted: Fitted) -> str:
    links, context, weights = fitted.links, fitted.context, weights_by_signal(fitted)
    used = [one.name for one in context.features if one.signal in weights]
    if links.weight is not None:
        dislikes = counted(links.dislikes().num_links, "dislike")
        rated = links.neutral is not None
        used.append(f"ratings ({dislikes} below {links.neutral:g})" if rated else "weights")
    unused = [one.name for one in context.features if one.signal not in weights]
    (used if "recency" in weights else unused).extend(["time"] * (links.time is not None))
    # Ratings that were found in `rating` are still there under that name.
    unused += [key for key in context.unused if key != "rating" or links.neutral is None]
    lines = {
        "Signals": [f"{name} {weight:.2f}" for name, weight in weights.items()],
        "Used": [str(links), *used],
        "Unused": unused,
    }
    return "\n".join(f"{title}: {', '.join(parts)}." for title, parts in lines.items() if parts)
