"""The strategies for learning from imbalanced classes: a module for each, under its name in the registry.

Start with `base`, which says what a strategy must do. `method` runs one, and `correction` calibrates its score.
They share `plain_learners`, `resampling`, `distances`, `mixing`, `tree_sum` and `adaboost_loop`.

The *rare* class is the one with fewer training rows, and the *common* class is the other. The rare class is usually
the positive one, but need not be.
"""
