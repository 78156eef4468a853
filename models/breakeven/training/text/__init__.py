"""Learns from columns of text: their n-grams, a linear model of those, and its cross-fitted scores."""
