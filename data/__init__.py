"""Files and frames as validated, adjusted bars, and the sample prices.

A file becomes a typed table in `parsing`, and a frame in `core.table`. From there they share
every stage:

1. `symbols` splits the table by its header, and `core.roles` assigns each column's role.
2. `values` parses the times and the numbers, and `symbols` splits the rows.
3. `bars` validates and sorts one symbol's rows, or `rows` returns them all as they are.
4. `adjustment` applies splits and dividends, and `gaps` finds the splits that nothing states.

`sources` joins the first three stages. `reader` and `prices` are the entry points.
"""
