"""Converts other libraries' model files to the stored form. Only text and JSON are read, never a pickle."""
