"""Reads users' files and frames. `read_file` finds the cells, and `typed_table` decides what they are."""
