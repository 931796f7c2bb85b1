"""Ways to score a pair of nodes. ``base.Scorer`` is all that the rest of the package knows."""
