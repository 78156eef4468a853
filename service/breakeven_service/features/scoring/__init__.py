"""The score route, and the compiled policies that each worker holds for it."""
