"""What history saves, when a stream is replayed through a live policy."""
