"""Scoring: records in, decisions out, in the format that the records came in.

`pipeline` decides encoded rows. `json_records` and `table_records` each decode one format into a `Batch`, and encode
its answer. `results` says which fields a result has, in every format. `local` and `bulk` score with no server.
"""
