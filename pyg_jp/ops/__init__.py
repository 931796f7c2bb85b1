"""The fast primitives: a sparse product, the scores of pairs, and top-k."""
