"""Cost formulas: `parser` makes a syntax tree, `compiler` turns it into steps, and `interpreter` runs those."""
