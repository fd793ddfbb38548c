"""The CSV, JSON, SQLite and Arrow helpers that readers share."""
