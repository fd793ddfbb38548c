"""Makes committed captures visible: updates rollups and the catalog, and runs detection."""
