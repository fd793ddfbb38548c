"""Zip, tar and compressed files that hold captures."""
