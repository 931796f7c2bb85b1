"""What a fitted model does: recommend, fold in, explain, and go to disk."""
