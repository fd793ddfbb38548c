"""Packs files in memory. A member that is given as text is a link to that path."""

import io
import stat
import tarfile
import zipfile


def as_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, data in members.items():
            if isinstance(data, str):
                name = zipfile.ZipInfo(name)
                name.external_attr = (stat.S_IFLNK | 0o777) << 16
            bundle.writestr(name, data)
    return buffer.getvalue()


def as_tar(members, link_type=tarfile.SYMTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as bundle:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = link_type, data, b""
            info.size = len(data)
            bundle.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def as_v7_tar(name, data):
    header = bytearray(as_tar({name: data})[:512])
    header[257:], header[148:156] = bytes(255), b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    return bytes(header) + as_tar({name: data})[512:]
