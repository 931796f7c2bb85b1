"""The weight decay of a user-item graph, from the level of noise in its spectrum.

Near zero, a softmax step grows a singular vector of Ã, of value s, if ``s P(s)² > β``, and
shrinks it otherwise. Random links alone give singular values up to an edge that depends on the
degrees. So β belongs near that edge's threshold: less fits noise, and more erases structure.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyg_jp.data.links import Links
from pyg_jp.nn.sampling import group_count
from pyg_jp.settings import Settings

#: β over the edge's threshold, chosen on validation links: for a softmax over all destinations,
#: for one in many groups, whose pull fades sooner, and for the losses on pairs.
EXACT, GROUPED, PAIRS = 0.7, 0.5, 0.18
#: At about two links a node the edge reaches 1, where even popularity would be erased.
HIGHEST_EDGE = 0.88


def is_automatic(links: Links, given: Mapping[str, Any]) -> bool:
    """Whether the decay follows this rule, under the settings that the user gave."""
    automatic = given.get("method", "auto") == "auto" and "weight_decay" not in given
    return automatic and links.kind == "bipartite"


def noise_edge(links: Links) -> float:
    """About the second singular value of Ã in a random graph of such degrees."""
    links = links.likes()
    if links.num_links == 0:  # An update can turn every like into a dislike.
        return HIGHEST_EDGE
    users, items = (degree[degree > 0].double() for degree in links.degrees())
    # It is 1/√d of the users plus that of the items. With uneven degrees, each user counts
    # once, as in the metrics, and each item as often as it is chosen.
    edge = users.rsqrt().mean() + items.sqrt().sum() / links.num_links
    # Nearly complete graphs vary less. One more pair keeps the edge above zero.
    empty = 1 - links.num_links / (len(users) * len(items) + 1)
    return min(float(edge) * math.sqrt(empty), HIGHEST_EDGE)


def suited(links: Links, settings: Settings) -> float:
    """The decay for these links, under the settings' layers and loss."""
    edge, share = noise_edge(links), PAIRS
    if settings.loss == "softmax":
        share = GROUPED + (EXACT - GROUPED) / group_count(links.dst.size, settings.group_size)
    p = sum(edge**order for order in range(settings.num_layers + 1)) / (settings.num_layers + 1)
    return share * edge * p**2


def matched(old: Settings, old_links: Links, new: Settings, new_links: Links) -> Settings:
    """``new``, with its decay scaled as the threshold has moved since ``old``."""
    ratio = suited(new_links, new) / suited(old_links, old)
    # Finer than `rounded`, or many small updates would each round back to the same value.
    decay = float(f"{new.weight_decay * ratio:.5g}")
    return new if ratio == 1 else replace(new, weight_decay=decay)


def carried(settings: Settings, given: Mapping[str, Any], old: Links, new: Links) -> Settings:
    """The settings for more or fewer links of the same graph."""
    return matched(settings, old, settings, new) if is_automatic(new, given) else settings


def rounded(decay: float) -> float:
    """Two digits are all that matter, and keep ``settings`` readable."""
    return float(f"{decay:.2g}")
