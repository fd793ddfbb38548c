"""Verifying, repairing and vacuuming a lake."""
