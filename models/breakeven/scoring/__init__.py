"""A request's records, decided, and the answer in the same format."""
