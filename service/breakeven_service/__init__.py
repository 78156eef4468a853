"""The Breakeven service: HTTP, the database, jobs and the command line."""
