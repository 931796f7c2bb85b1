"""A model on disk: the file, what it holds, and resuming a fit from it."""
