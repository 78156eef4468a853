"""Decisions as they are remembered, and what their outcomes can and cannot show."""
