"""The routes that score, and the loaded revisions that each worker holds for them. Start with `endpoint`."""
