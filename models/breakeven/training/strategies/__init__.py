"""A file for each strategy. `base.py` says what one must do."""
