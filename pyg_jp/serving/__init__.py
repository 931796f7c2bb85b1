"""What a fitted model answers: lists, and the reasons for a score."""
