"""Long work: a table with leases, and a child process for each job."""
