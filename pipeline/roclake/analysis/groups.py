"""Statistics by group over numpy arrays. Groups are numbered from 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Ints = npt.NDArray[np.int64]
Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]
Array = npt.NDArray[Any]

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def factorize(keys: Array) -> tuple[Array, Array]:
    """Number the distinct keys in order of appearance: each row's number, and the keys."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()


def order_by(groups: Array, count: int) -> Array:
    """A stable order by group. numpy sorts 16-bit keys by radix, several times faster."""
    return np.argsort(groups.astype(np.uint16) if count <= 1 << 16 else groups, kind="stable")


def sum_by(groups: Array, count: int, values: Array) -> Ints:
    """Exact integer sums by group. `bincount` would round them through a double."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, groups, values.astype(np.int64, copy=False))
    return sums


def max_by(groups: Array, count: int, values: Ints) -> Ints:
    """The largest value of each group, or LOWEST for an empty one."""
    largest = np.full(count, LOWEST)
    np.maximum.at(largest, groups, values)
    return largest


def min_by(groups: Array, count: int, values: Ints) -> Ints:
    """The smallest value of each group, or HIGHEST for an empty one."""
    smallest = np.full(count, HIGHEST)
    np.minimum.at(smallest, groups, values)
    return smallest


def first_rows(groups: Array, count: int) -> Ints:
    return min_by(groups, count, np.arange(len(groups)))


@dataclass(frozen=True)
class Distribution:
    """Non-negative integers, sorted within each group. Callers must mask `empty` groups."""

    values: Ints
    counts: Ints
    offsets: Ints

    @classmethod
    def of(cls, groups: Array, count: int, values: Ints) -> "Distribution":
        bits = int(values.max(initial=0)).bit_length()
        if bits + count.bit_length() < 63:
            # One packed key sorts about ten times faster than two keys.
            ordered = groups.astype(np.int64)
            ordered <<= bits
            ordered |= values
            ordered.sort()
            ordered &= (1 << bits) - 1
        else:
            ordered = values[np.lexsort((values, groups))]
        counts = np.bincount(groups, minlength=count)
        return cls(ordered, counts, np.cumsum(counts) - counts)

    @property
    def empty(self) -> Flags:
        return self.counts == 0

    def nth(self, place: Array | int) -> Ints:
        if not len(self.values):
            return np.zeros(len(self.counts), np.int64)
        return self.values.take(self.offsets + place, mode="clip")

    def largest(self) -> Ints:
        return self.nth(self.counts - 1)

    def quantile(self, fraction: float) -> Floats:
        place = fraction * np.maximum(self.counts - 1, 0)
        low, high = self.nth(place.astype(np.int64)), self.nth(np.ceil(place).astype(np.int64))
        return low + (high - low).astype(np.float64) * (place % 1)

    def total(self) -> Ints:
        return self._sum(self.values)

    def mean(self) -> Floats:
        return self.total().astype(np.float64) / np.maximum(self.counts, 1)

    def stddev(self) -> Floats:
        deviations = np.repeat(self.mean(), self.counts)
        deviations -= self.values
        deviations *= deviations
        return np.sqrt(self._sum(deviations) / np.maximum(self.counts - 1, 1))

    def _sum(self, values: Array) -> Array:
        sums = np.zeros(len(self.counts), values.dtype)
        filled = ~self.empty
        sums[filled] = np.add.reduceat(values, self.offsets[filled])
        return sums
