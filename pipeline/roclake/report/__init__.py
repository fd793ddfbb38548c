"""The dashboard, timelines, metrics, alerts and the Markdown report."""
