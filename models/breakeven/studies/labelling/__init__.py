"""Which labels are worth having: the label queue, discovery, and learning curves."""
