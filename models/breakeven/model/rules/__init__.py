"""Rules that people can read: what can be said of them without fitting."""
