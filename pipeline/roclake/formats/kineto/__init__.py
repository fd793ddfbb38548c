"""Traces of the PyTorch profiler, which its Kineto library writes as Chrome trace JSON."""

from roclake.formats.kineto.reader import KinetoReader

READERS = (KinetoReader(),)
