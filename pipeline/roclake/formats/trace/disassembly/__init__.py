"""The code that a raw trace is decoded against: from code objects, or from a listing."""
