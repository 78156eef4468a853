"""The label queue, discovery and learning curves, and the datasets that labels make."""
