"""The one assembly of results, which JSON, tables and the Open Inference Protocol share.

`fields` declares what a result holds. `assembly` fills that in from a batch, and puts replays in the place of fresh
results. `unseen` words and counts the categories that training did not see. `sizes` bounds what an answer repeats.
"""
