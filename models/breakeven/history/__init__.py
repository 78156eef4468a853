"""History: what a record's card, shop or machine did before it, as decayed sums.

`inputs` reads the time, keys and amounts of records. `aggregator` turns those into features with the one kernel in
`kernels`, for training and serving alike. `columns` does that for a whole table, and `past` for records that follow
others. The stored form is `form.History`.
"""
