"""Metrics for anything that scores pairs, be it a model or a baseline."""
