"""The outcomes of stored decisions: reporting them, weighting them, and making datasets of them."""
