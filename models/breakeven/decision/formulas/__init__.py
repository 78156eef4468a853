"""Cost formulas: parsed, compiled to steps, and run in a kernel."""
