"""Finds mounts whose file locks do not reach other nodes, which no probe on one node can show."""

from pathlib import Path

import psutil

# By filesystem type: the mount options that keep `flock` on one node, and the option to use.
_NFS = (("nolock", "local_lock=flock", "local_lock=all"), "lock,local_lock=none")
_LOCAL_LOCKS = {"nfs": _NFS, "nfs4": _NFS, "lustre": (("localflock",), "flock")}


def node_local_locks(folder: Path) -> tuple[str, str] | None:
    """The mount option that keeps this folder's locks on one node, and the one that mends it."""
    path = folder.resolve()
    # Of two mounts on one point, the later hides the earlier.
    mounts = {Path(mount.mountpoint): mount for mount in psutil.disk_partitions(all=True)}
    mount = next((mounts[parent] for parent in (path, *path.parents) if parent in mounts), None)
    if mount and mount.fstype in _LOCAL_LOCKS:
        local, shared = _LOCAL_LOCKS[mount.fstype]
        for option in local:
            if option in mount.opts.split(","):
                return option, shared
    return None
