"""One capture's records on a time axis, as a printable HTML document without scripts."""
