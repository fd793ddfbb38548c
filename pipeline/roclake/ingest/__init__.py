"""From source files to committed captures: discover, load, merge and commit."""
