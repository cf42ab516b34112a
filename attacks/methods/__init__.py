"""One short file for each paper."""
