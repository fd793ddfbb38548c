"""Portable archives, exports and the upkeep of a lake."""
