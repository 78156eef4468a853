"""What every other package builds on: settings, logs, the clock and the request's context."""
