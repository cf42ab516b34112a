"""Models of every kind, as sources and as targets. `names.py` says which a name means."""
