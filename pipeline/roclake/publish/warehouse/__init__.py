"""Writes the warehouse's data files while a catalog is built, and commits them after its swap."""
