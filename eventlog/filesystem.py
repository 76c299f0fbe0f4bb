"""WAL mode needs memory shared between processes, which a network file system does not give."""

import re
from pathlib import Path

from .errors import WrongLog

MOUNTS = Path("/proc/self/mounts")
_NETWORKED = re.compile(
    r"nfs\d?|cifs|smb3|smbfs|lustre|gpfs|beegfs|ceph|panfs|wekafs|afs|9p|ocfs2|gfs2|pvfs2"
    r"|fuse\.(sshfs|glusterfs|ceph.*|s3fs|gcsfuse|rclone|juicefs|mountpoint-s3|blobfuse2?|daos|quobyte)"
)


def filesystem_of(path: Path) -> str:
    """The type of the file system that holds `path`, as Linux names it."""
    kind, depth, path = "unknown", -1, path.resolve()
    for line in MOUNTS.read_text(errors="surrogateescape").splitlines() if MOUNTS.exists() else ():
        _, escaped, candidate, *_ = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        if path.is_relative_to(point) and len(point.parts) >= depth:
            kind, depth = candidate, len(point.parts)
    return kind


def require_local(path: Path) -> None:
    kind = filesystem_of(path)
    if _NETWORKED.fullmatch(kind):
        raise WrongLog(
            f"{path} is on a network file system ({kind}), where SQLite can corrupt a live log. Put the log on a"
            " local disk with --db PATH or $EVOLOG_DB, and copy it back once its runs have ended."
        )
