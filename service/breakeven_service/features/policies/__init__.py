"""Policies: a model version, costs and a prior, with every revision kept."""
