"""One output file from all the ranks of an MPI job."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from gbcli.runtime import ranks
from gbcli.runtime.files import atomic_write
from gbcli.runtime.folders import scratch_folder

_MESSAGE_BYTES = 8 << 20


@contextmanager
def ordered_write(path: str) -> Iterator[IO[bytes]]:
    """`atomic_write` on rank 0. What the others write waits in scratch files, and follows in the order of the ranks."""
    with tempfile.TemporaryFile(dir=scratch_folder()) if ranks.number() else atomic_write(path) as stream:
        yield stream
        sizes = ranks.gather(stream.tell() if ranks.number() else 0)
        if ranks.number():
            stream.seek(0)
        for rank, size in enumerate(sizes):
            for _ in range(0, size, _MESSAGE_BYTES):
                ranks.decide(stream.writelines, stream.read(_MESSAGE_BYTES) if rank == ranks.number() else b"")
