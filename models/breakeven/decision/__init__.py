"""From probabilities to the cheapest action: costs, the prior shift and the choice."""
