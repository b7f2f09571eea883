"""Moving a deployment from one profile to another."""
