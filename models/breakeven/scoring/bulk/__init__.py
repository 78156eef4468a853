"""Deciding files of any size with a downloaded policy: a part at a time, on threads or on a Dask cluster."""
