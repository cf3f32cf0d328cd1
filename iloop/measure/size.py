"""How big files are."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from pathlib import Path

from iloop.measure import paths
from iloop.system import text
from iloop.system.errors import IloopError
from iloop.system.files import MEGABYTE

_GZIP_FRAMING = 16 + zlib.MAX_WBITS


def measure(names: Sequence[str], *, gzip: bool) -> dict[str, int]:
    files = paths.files_in(names)
    if not files:
        raise IloopError(f"no files in {text.some(names)}.", "Build them first.")
    if gzip:
        size = sum(_gzipped_size(file) for file in files)
    else:
        size = sum(_size(file) for file in files)
    return {"size_bytes": size, "files": len(files)}


def _size(path: Path) -> int:
    with path.open("rb") as file:
        file.read(1)  # A campaign learns from access times which files its metric depends on.
    return path.stat().st_size


def _gzipped_size(path: Path) -> int:
    compressor = zlib.compressobj(zlib.Z_BEST_COMPRESSION, wbits=_GZIP_FRAMING)
    size = 0
    with path.open("rb") as file:
        while chunk := file.read(MEGABYTE):
            size += len(compressor.compress(chunk))
    return size + len(compressor.flush())
