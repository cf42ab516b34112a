"""`danaa audit`: from a user's own model to a verdict."""
