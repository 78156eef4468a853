"""The maths of going from a model's logits to the cheapest action: costs, the prior shift, constraints, the choice."""
