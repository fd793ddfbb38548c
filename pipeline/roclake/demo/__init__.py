"""An invented fleet, written as real capture files and labelled synthetic."""
