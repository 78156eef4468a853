"""Remembered decisions, their outcomes, and what is made of them."""
