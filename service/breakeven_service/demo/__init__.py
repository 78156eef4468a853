"""`breakeven demo`: the main job, on an example, against a real server."""
