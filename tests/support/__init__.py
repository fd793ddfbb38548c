"""Fixture writers and helpers that several test modules share."""
