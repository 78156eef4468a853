"""The ways to train: their names and typed options, which can be listed and checked without scikit-learn."""
