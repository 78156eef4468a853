"""A model as plain data, and the code that scores with it. Nothing here needs the library that fitted the model.

The stored form defines a model, and a `Scorer` checks it and lays it out for the compiled kernels. JSON records and
tables are turned into the rows of floats that a scorer reads.
"""
