"""Other tools. `runner` is the benchmark's side; the other modules run in the peers' own environment."""
