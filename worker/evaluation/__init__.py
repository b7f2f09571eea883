"""Measuring and calibrating a profile on labelled sets."""
