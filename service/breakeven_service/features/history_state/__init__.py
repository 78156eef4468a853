"""What the database holds of a policy's history, and how that is kept right.

A history has *records*: the time, hashed keys, amounts and outcome of each. A *view* is the entities' states that
one choice of keys, amounts and half-lives makes of them. The `catalog` lists the views, and every change goes through
a `ledger`, which applies it to the records and to all views in one transaction.
"""
