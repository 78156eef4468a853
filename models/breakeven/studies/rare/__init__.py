"""The rare-case report, and rare associations."""
