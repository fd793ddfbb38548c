"""Readers and writers of capture formats. They know nothing of the lake."""
