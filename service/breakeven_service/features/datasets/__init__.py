"""Uploaded tables. A dataset never changes."""
