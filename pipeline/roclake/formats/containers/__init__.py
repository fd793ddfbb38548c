"""Zip and tar files that hold captures."""
