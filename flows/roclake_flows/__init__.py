"""The Prefect flows. Nothing else imports Prefect."""
