"""Cross-fits base learners, and calibrates scores by stacking."""
