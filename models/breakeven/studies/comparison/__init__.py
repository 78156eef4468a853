"""Trains several strategies on the same folds, and ranks them by what they would cost."""
