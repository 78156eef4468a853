"""How cheap the decisions of the default training are, beside those of other tools."""
