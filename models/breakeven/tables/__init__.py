"""Users' files -> typed columns. `read_file` finds the cells, and `typed_table` decides what they are."""
