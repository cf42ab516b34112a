"""The paper's experiment: its grid of runs, and its claims."""
