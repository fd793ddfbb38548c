"""Decides what each event is: GPU work, a copy, a wait, a host event or an annotation."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roclake.formats.toolkit.arrow import hip
from roclake.formats.toolkit.arrow.columns import Column, encoded, matches

VIEWS = ("api_calls", "operators", "markers", "dispatches", "memory_copies", "memsets")
WAIT, FRAME, ANNOTATION, UNREAD = "wait", "frame", "annotation", "unread"
MEMORY, MODULES = "memory_events", "modules"
"""Two kinds of event that are kept, but do not make a capture by themselves."""

# In lower case. Early versions wrote Kernel, Memcpy, Memset, Runtime, Operator, User and Net.
_CATEGORIES = {
    "dispatches": "kernel mtia_ccp_events",
    "memory_copies": "gpu_memcpy memcpy",
    "memsets": "gpu_memset memset",
    "api_calls": "runtime hpu_op",
    "operators": "cpu_op operator",
    "markers": "user_annotation user collective_comm",
    WAIT: "cuda_event",
    FRAME: "python_function",
    # These span or describe other events, so counting them would count the same time twice.
    ANNOTATION: "gpu_user_annotation trace net overhead external_correlation cpu_instant_event",
}
_ROLES = {name: role for role, names in _CATEGORIES.items() for name in names.split()}
# Each back end has these, after its own prefix: cuda, xpu, mtia, glow, privateuse1 and so on.
_ROLES_BY_ENDING = {"runtime": "api_calls", "driver": "api_calls", "sync": WAIT}
_CODES = {role: code for code, role in enumerate((*VIEWS, WAIT, FRAME, ANNOTATION, UNREAD))}

# Commands that are recorded as kernels, by category. The roctracer back end records any unknown
# command as a kernel with the command's name.
_COMMANDS = {
    "(?i)^kernel$": {
        WAIT: hip.WAIT_OPERATION,
        "memory_copies": r"^Copy(Image|\w+To(Host|Device|Buffer|Image)(2D)?)$",
        "memsets": hip.FILL_OPERATION,
    },
    "^mtia_": {WAIT: r"^event_(record|wait)", "memory_copies": r"^dma_request$"},
}
_ANY_COMMAND = "|".join(name for commands in _COMMANDS.values() for name in commands.values())


def role_of(category: str) -> str:
    name = category.lower()
    return _ROLES.get(name) or _ROLES_BY_ENDING.get(name.partition("_")[2], UNREAD)


def roles(events: pa.Table) -> pa.DictionaryArray:
    """Each event's view, or else WAIT, FRAME, ANNOTATION or UNREAD."""
    category, phase = encoded(events["category"]), encoded(events["phase"])
    known = [role_of(name) for name in category.dictionary.to_pylist()]
    codes = np.array([_CODES[role] for role in (*known, UNREAD)], np.int8)
    role = codes[category.indices.fill_null(len(known)).to_numpy()]
    has_no_span = ~_has(phase, "^X$")
    role[has_no_span & (role < len(VIEWS))] = _CODES[UNREAD]
    # Flows, metadata, and the instants at which the recording starts and ends.
    has_no_category = category.is_null().to_numpy(zero_copy_only=False)
    role[_has(phase, "^[stfM]$") | (has_no_span & has_no_category)] = _CODES[ANNOTATION]

    has_no_grid = events["grid_x"].is_null().to_numpy()
    if len(rows := np.flatnonzero((role == _CODES["dispatches"]) & has_no_grid)):
        is_named_so = np.asarray(matches(events["name"].take(rows), _ANY_COMMAND))
        rows = rows[is_named_so & ~_has(events["kind"].take(rows), "^Dispatch")]
    if len(rows):
        names, writers = encoded(events["name"].take(rows)), category.take(rows)
        for writer, commands in _COMMANDS.items():
            for other, pattern in commands.items():
                role[rows[_has(writers, writer) & _has(names, pattern)]] = _CODES[other]
    return pa.DictionaryArray.from_arrays(role, list(_CODES))


def with_role(roles: pa.DictionaryArray, role: str) -> pa.Array:
    return pa.array(roles.indices.to_numpy() == _CODES[role])


def _has(texts: Column, pattern: str) -> NDArray[np.bool_]:
    """Match with Python's `re`: on so few distinct values, compiling RE2 would dominate."""
    coded = encoded(texts)
    found = [re.search(pattern, text) is not None for text in coded.dictionary.to_pylist()]
    return np.array([*found, False])[np.asarray(coded.indices.fill_null(len(found)))]
