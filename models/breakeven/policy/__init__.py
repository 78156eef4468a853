"""From what a risk owner states to the rule that scoring follows."""
