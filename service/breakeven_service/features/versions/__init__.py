"""Models, and the trained versions under each. A version never changes."""
