"""Model files of other libraries -> the stored form. Only text and JSON are read, never a pickle."""
