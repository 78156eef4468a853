"""Questions that change nothing: previews, evaluations, and costs that nobody is sure of."""
