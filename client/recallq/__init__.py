"""The client of recallq."""
