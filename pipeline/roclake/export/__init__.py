"""Exports one capture in another tool's format."""
