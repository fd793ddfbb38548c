"""What people are shown: the dashboard, timelines, metrics and alerts."""
