"""Thin Typer commands. Heavy imports stay inside the functions."""
