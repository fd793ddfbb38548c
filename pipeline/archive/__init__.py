"""Portable archives, exports and lake upkeep."""
