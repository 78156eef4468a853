"""The list of strategies, and comparisons of them on a dataset."""
