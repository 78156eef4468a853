"""A new version, calibrated to a policy's outcomes with no refit."""
