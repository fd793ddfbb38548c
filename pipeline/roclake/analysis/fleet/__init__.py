"""Analysis across captures, run by every `publish`."""
