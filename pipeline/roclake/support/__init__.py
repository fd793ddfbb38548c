"""Small helpers that know nothing of roclake's data: errors, display, dates and files."""
