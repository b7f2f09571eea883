"""Seeded faults against real workers and a real Redis. Run it with `python -m chaos`."""
