"""Uploaded tables. A dataset that anything needs never changes."""
