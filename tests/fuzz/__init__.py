"""Fuzzers of the parsers. They are run by hand, outside CI."""
