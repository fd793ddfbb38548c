"""What readers parse CSV, JSON and SQLite with, and sort Arrow rows with."""
