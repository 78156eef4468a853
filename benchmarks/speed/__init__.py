"""Scoring speed of Breakeven and its peers; docs/performance.md describes the method."""
