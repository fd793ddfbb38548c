"""Local and S3 storage, and scratch space. It knows nothing of captures."""
