"""BagIt bags (RFC 8493) as a folder or a tar, on any storage. Knows nothing of captures."""
