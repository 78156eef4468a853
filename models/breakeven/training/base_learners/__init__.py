"""The models that the stack combines, a file each. `base` has what they have in common."""
