"""Choosing the facts and skills that a turn needs."""
