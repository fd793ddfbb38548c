"""One capture in the form that another tool reads."""
