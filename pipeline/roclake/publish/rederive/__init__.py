"""Re-derivation: brings stored captures up to date with the present readers and rollups."""
