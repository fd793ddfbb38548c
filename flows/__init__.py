"""Prefect flows, and the `roclake` entry point."""
