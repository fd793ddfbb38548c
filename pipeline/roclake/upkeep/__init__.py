"""Checking, repairing and clearing a lake."""
