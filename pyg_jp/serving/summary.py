"""What a fit used, in words."""

from pyg_jp.data.descriptions import parallel_events
from pyg_jp.model.combiner import signal_of
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.next_events import repeat_share
from pyg_jp.ops.checks import counted


def weights_by_signal(fitted: Fitted) -> dict[str, float]:
    """The sum of the weights of each signal's terms, but for those that rank nothing."""
    sums: dict[str, float] = {}
    for name, term in fitted.pipeline.terms.items():
        weight = fitted.combiner.weights.get(name, 0.0) * term.ranks
        sums[signal_of(name)] = sums.get(signal_of(name), 0.0) + weight
    return sums


def summary(fitted: Fitted) -> str:
    links, schema, weights = fitted.links, fitted.schema, weights_by_signal(fitted)
    offered = [f"x of {name}" for name in schema.features]
    offered += [" ".join(key) for key in schema.side_relations]
    used = [one.name for one in fitted.pipeline.evidence.features if one.kind in weights]
    if kinds := fitted.pipeline.signals.get("kinds"):
        keys = dict(zip(parallel_events(fitted.log), fitted.log.parallel, strict=True))
        used += [" ".join(keys[name]) for name in kinds.state]
        copies = {" ".join(key) for name, key in keys.items() if name not in kinds.state}
        offered = [f"{name} (a copy of the links)" if name in copies else name for name in offered]
    unused = [name for name in offered if name not in used]
    if links.rated:
        used.append(
            f"ratings ({counted(links.dislikes().num_links, 'dislike')} below {links.neutral:g})"
        )
    elif links.value is not None:
        used.append("weights")
    if links.time is not None:
        (used if "recency" in weights else unused).append("time")
    lines = {
        "Signals": [f"{name} {weight:.2f}" for name, weight in weights.items()],
        "Network": ["a small one corrects their sum"] * (fitted.combiner.network is not None),
        "Events": _events(fitted),
        "Schema": [str(schema)],
        "Used": [str(links), *used],
        "Unused": [*unused, *schema.unused],
    }
    return "\n".join(f"{title}: {', '.join(parts)}." for title, parts in lines.items() if parts)


def _events(fitted: Fitted) -> list[str]:
    share = repeat_share(fitted.log)
    if not (share or fitted.next_events):
        return []
    parts = [f"{share:.0%} are repeats"]
    if fitted.next_events:
        parts.append("and `recommend(known=True)` lists what comes next, old and new")
    else:
        parts.append("which `recommend(known=True)` ranks well only after `next_events=True`")
    return parts
