"""Chooses the features, and encodes them as the inputs that base learners read."""
