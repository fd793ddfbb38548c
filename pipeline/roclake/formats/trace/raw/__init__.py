"""Raw thread traces (`.att`), and the ATT manifests that list them."""
