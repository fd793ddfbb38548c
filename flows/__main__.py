"""`python -m flows` is the `roclake` command, as it was in the first release."""

import runpy

runpy.run_module("roclake", run_name="__main__")
