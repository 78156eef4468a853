"""The HTTP client, `breakeven.Client`. It leaves every decision to the server.

`client` is the entry point, and each group of routes has a module. They send requests through `transport`, and start
and wait for jobs through `jobs`.
"""
