"""A reader for each capture format. Readers know nothing of the lake."""
