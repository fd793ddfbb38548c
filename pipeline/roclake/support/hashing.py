"""The hash of rows. Capture ids are made from it, so it is the same in every release."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def mix(words: Hashes) -> Hashes:
    """SplitMix64's finalizer, in place."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words
