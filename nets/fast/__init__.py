"""Rewrites that give the same layers in less time, for slim and imported networks alike."""
