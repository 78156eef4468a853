"""The Open Inference Protocol, under `/v2`: each policy is a model, and its live revision the one version."""
