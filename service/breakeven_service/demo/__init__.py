"""`breakeven demo`: trains and scores on an example, against a real server."""
