"""How well the prior is estimated and tracked with no labels, beside QuaPy."""
