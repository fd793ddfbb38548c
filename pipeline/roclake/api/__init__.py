"""The operations that commands and flows call."""
