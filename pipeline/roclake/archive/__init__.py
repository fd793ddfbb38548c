"""Portable archives: creating, verifying, restoring and retiring to cold storage."""
