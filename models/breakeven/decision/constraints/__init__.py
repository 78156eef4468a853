"""Limits on rates, met by adding prices to cells of the cost matrix, so that deciding stays one arg-min."""
