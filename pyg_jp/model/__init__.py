"""A model: the signals joined by a combiner, and how it is fitted, tuned and updated."""
