"""One name for a kernel, whichever profiler recorded it."""

import re

_ENDING = re.compile(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd)$")


def canonical_name(recorded: str) -> str:
    """Called once per distinct name. Series are keyed by the result, so it must stay stable."""
    return _ENDING.sub("", recorded.strip())
