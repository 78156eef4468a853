"""The rules of a version, the rare-case report, and rare associations."""
