"""How well scores and decisions do on labelled rows."""
