"""Counts of what each policy scores, holding no record; the prior that they show; and tracking it."""
