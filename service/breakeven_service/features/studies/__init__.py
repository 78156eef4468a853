"""The studies. Each runs as a job."""
