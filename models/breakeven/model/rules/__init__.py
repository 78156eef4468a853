"""Rules that people can read: their text, their statistics, and the trees that score them. Nothing here fits one."""
