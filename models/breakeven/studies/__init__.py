"""Questions about data and models that take a job to answer, and change nothing."""
