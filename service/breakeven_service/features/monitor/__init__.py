"""The monitor: what a policy scored, against its plan, and what that cost."""
