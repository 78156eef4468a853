"""Scoring with history. `singles`, `batches`, `entities` and `features` are sections, like those in `sections`."""
