"""Learners of readable rules for the rare class."""
