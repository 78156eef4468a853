"""What a policy states (`spec`), and how that is compiled against a model version for scoring (`solve`)."""
