"""Each kind of evidence for a link is a signal: an estimator that gives terms of the score."""
