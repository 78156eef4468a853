"""Learners of readable rules for the rare class.

`binning` and `grid` list the tests that a rule may use, and `rows` counts the rows that pass them. Each learner finds
rules one after another, by `covering`. `rule_set` turns the rules into a score, and `learners` is the way in.
"""
