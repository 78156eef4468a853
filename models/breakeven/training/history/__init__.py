"""Chooses what a model knows of the records before each record, and measures what that adds."""
