"""The training sample, its cross-validation folds, and the check for target leakage."""
