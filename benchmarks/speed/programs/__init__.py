"""Programs that run in the environment of the library that they serve or time."""
