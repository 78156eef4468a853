"""Fits and calibrates models. Start at `train`, which runs the steps in order."""
