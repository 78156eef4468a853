"""The running processes: the app, its server and middleware, a job's process, and housekeeping."""
