"""Whether the figures that a user is shown come true on later rows."""
