"""The parts of the benchmark.

Each has `measure(timing)`, whose result is plain JSON, and `tables(result)`: Markdown by marker name.
"""
