"""What every layer shares: table schemas, manifests, settings, caps and errors."""
