"""Long work, queued in a table and run in a child process. `kind.py` says how a kind of job is declared."""
