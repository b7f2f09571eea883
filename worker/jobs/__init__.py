"""The work that a worker claims: a turn, a search, or a slice of embedding."""
