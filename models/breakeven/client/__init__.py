"""The HTTP client. It decides nothing itself."""
