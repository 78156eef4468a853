"""The decision log: storing, looking up, erasing and exporting decisions."""
