"""Finds the sources that are new or changed, and the labels given to them."""
