"""What scores alone say of the records being scored: their histogram, their prior, and its changes."""
