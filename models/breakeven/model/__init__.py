"""A model as data, and what scores from it. Nothing here needs the library that fitted the model."""
