"""Pairs the work of a graph replay with the launches that the graph was captured from."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from roclake.formats.kernel_names import canonical_name

COPY, FILL, UNNAMED = "<copy>", "<fill>", "<unnamed>"
"""Labels for a copy, a memset, and a launch call that does not name its kernel."""
UNPAIRED = -1

# HIP runs a graph's copies and memsets as kernels of its own.
_COPY_KERNEL = re.compile(r"__amd_rocclr_copyBuffer")
_FILL_KERNEL = re.compile(r"__amd_rocclr_fillBuffer")
_LOOKAHEAD = 64


def kernel_label(name: str) -> str:
    if _COPY_KERNEL.match(name):
        return COPY
    return FILL if _FILL_KERNEL.match(name) else canonical_name(name)


def pair(launches: Sequence[str], work: Sequence[str], streams: Sequence[int]) -> list[int]:
    """For each label of `work`, which is in order of start, its launch's position or UNPAIRED.

    Two names that disagree are never paired.
    """
    if len(set(streams)) == 1 and len(launches) == len(work) and all(map(_agree, launches, work)):
        return list(range(len(work)))
    paired = _by_scanning(launches, work, streams)
    if UNPAIRED in paired:
        paired = _within_names(launches, work)
    # With so little in common it is another graph, whose kernels may share names but not shapes.
    return paired if paired.count(UNPAIRED) * 2 < len(work) else [UNPAIRED] * len(work)


def _agree(launch: str, work: str) -> bool:
    return launch == work or (launch == UNNAMED and work not in (COPY, FILL))


def _by_scanning(launches: Sequence[str], work: Sequence[str], streams: Sequence[int]) -> list[int]:
    """Each stream runs its work in order of launch. A launch that no stream awaits is skipped."""
    queues: dict[int, deque[int]] = defaultdict(deque)
    for position, stream in enumerate(streams):
        queues[stream].append(position)

    def matching_run(queue: deque[int], start: int) -> int:
        ahead = zip(queue, launches[start : start + _LOOKAHEAD], strict=False)
        return sum(1 for _ in takewhile(lambda both: work[both[0]] == both[1], ahead))

    paired = [UNPAIRED] * len(work)
    for position, label in enumerate(launches):
        waiting = [queue for queue in queues.values() if queue and work[queue[0]] == label]
        if len(waiting) > 1:
            waiting = [max(waiting, key=partial(matching_run, start=position))]
        if waiting:
            paired[waiting[0].popleft()] = position
    return paired


def _within_names(launches: Sequence[str], work: Sequence[str]) -> list[int]:
    """Pairs by position within each name that occurs equally often on both sides."""
    positions: dict[str, deque[int]] = defaultdict(deque)
    for position, label in enumerate(launches):
        positions[label].append(position)
    even = {label for label, count in Counter(work).items() if len(positions[label]) == count}
    return [positions[label].popleft() if label in even else UNPAIRED for label in work]
