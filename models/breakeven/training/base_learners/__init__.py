"""The base learners that the default ensemble stacks, a file each. `base` has what they have in common."""
