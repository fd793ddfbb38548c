"""From source files to committed captures, and from those to a published catalog."""
