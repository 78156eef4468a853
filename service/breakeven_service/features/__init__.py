"""A folder for each feature of the API, with its routes, schemas and operations."""
