"""The routes that add past records to a policy's history, and show and erase what it knows."""
