"""Decodes small text files: settings, labels, counter definitions and source code."""

from json import detect_encoding


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, else Windows-1252, and normalize line ends to LF.

    Statistical charset detectors misread short files that are mostly ASCII, so none is used.
    """
    try:
        text = data.decode(detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
