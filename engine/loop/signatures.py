"""Telling the snapshots that this user made from any that came with a log.

No hash in the log covers a snapshot, so a forged one would change every answer while `verify` found nothing.
"""

import hmac
import os
from contextlib import suppress

from ...paths import state_folder

_SIGNATURE_BYTES = 32


class Signer:
    """A signature holds for one run, and for one history: `head` is the hash of the snapshot's last event."""

    def __init__(self, run: str) -> None:
        self._key, self._run = _key(), run

    def sign(self, head: str, content: bytes) -> bytes:
        return self._signature(head, content) + content

    def verify(self, head: str, signed: bytes) -> memoryview | None:
        signature, content = signed[:_SIGNATURE_BYTES], memoryview(signed)[_SIGNATURE_BYTES:]
        return content if hmac.compare_digest(signature, self._signature(head, content)) else None

    def _signature(self, head: str, content: bytes | memoryview) -> bytes:
        signature = hmac.new(self._key, ascii((self._run, head)).encode(), "sha256")
        signature.update(content)
        return signature.digest()


def _key() -> bytes:
    """It is kept as a link's target, which is made in one step however many engines start at once."""
    link, key = state_folder() / "snapshots" / "key", os.urandom(32).hex()
    with suppress(OSError):  # With no home to write to, a snapshot serves only the process that took it.
        link.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        link.symlink_to(key)
    with suppress(OSError):
        key = str(link.readlink())
    return key.encode()
