"""Scores files of any size with a downloaded policy: a part at a time, on threads or on a Dask cluster.

`files` is the entry point, and `run` drives the work. `sources` lists the input files, and `parts` and `blocks` cut
them up. `task` decides one part, in a `pool`, for which `processes` read JSON Lines.
`checkpoints` keeps the finished parts, so that a run can resume. `spellings` makes all the parts read a column alike.
"""
