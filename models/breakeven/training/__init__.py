"""Fits and calibrates models. The only part that imports scikit-learn."""
