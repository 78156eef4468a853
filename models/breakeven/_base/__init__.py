"""What every other package builds on: array types, serialisation, compiling, deadlines and safe files."""
