"""Monotone features: the setting, the guarantee on the stored model, and what it costs."""
