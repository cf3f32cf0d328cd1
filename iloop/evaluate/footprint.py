"""What a campaign's commands write and read, as the baseline saw it.

Paths start at the top of the work tree. Those outside it are absolute.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import field
from itertools import islice
from pathlib import Path

from iloop.evaluate import inventory, mirror
from iloop.evaluate.inventory import Reads, Stamp
from iloop.system import stored
from iloop.system.files import MEGABYTE
from iloop.system.quick import dataclass

# An ignored input that no command writes to is not copied from this size on.
_BULKY_FILES = 50_000
_BULKY_BYTES = 1000 * MEGABYTE
# How far a folder outside the project is looked through.
_MOST_FILES_OUTSIDE = 5000


@dataclass
class Footprint:
    built: list[str] = stored.key("built", factory=list)
    """Files that are made again whenever the editable files change."""
    products: list[str] = stored.key("products", factory=list)
    """Those of them that the metric reads."""
    results: list[str] = stored.key("results", factory=list)
    """Files that every run of the metric writes, such as a trained model."""
    gate_builds: bool = stored.key("gate_builds", False)
    """Whether the metric reads something that only the gate makes."""
    rebuild_seconds: float = stored.key("rebuild_seconds", 0.0)
    """How long it takes to build after a change to every editable file."""
    outside: list[str] = stored.key("outside", factory=list)
    """Files outside the project, through which two versions would meet."""
    places: list[str] = stored.key("places", factory=list)
    """The files and folders outside the project that the commands are known to use."""
    installed: list[str] = stored.key("installed", factory=list)
    """Those of them that belong to a Python environment."""
    bulky: list[str] = stored.key("shared", factory=list)
    """Inputs that are too large to copy. With any, versions are measured in place."""
    sees_reads: bool = stored.key("sees_reads", False)
    """Whether access times tell what the metric depends on."""

    @property
    def renewed(self) -> set[str]:
        """The files by which to tell that a build has worked."""
        return set(self.built).difference(self.results if self.products else ())

    def written_outside(self, since: int) -> set[str]:
        """A builder that goes by content has written nothing at the baseline."""
        found = (path for path, stamp in _files_in(self.places) if stamp.modified_at > since)
        return {path for path in found if not inventory.is_cache(path)}.difference(self.results)


@dataclass
class Access:
    """What some commands did."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    appended: set[str] = field(default_factory=set)
    """The files outside the project that have only grown, as a log does."""


class Tracer:
    """Follows the editable files, and all that the commands write, from command to command."""

    def __init__(
        self,
        top: Path,
        marker: Path,
        sources: Iterable[str],
        ignored: Iterable[str],
        outside: Callable[[], Iterable[Path]],
    ) -> None:
        """`outside` lists the places beyond the project that the commands are known to use."""
        self._top = top
        self._marker = marker
        self._sources = set(sources)
        self._source_folders = {str(each) for path in self._sources for each in Path(path).parents}
        self._ignored = [entry for entry in ignored if not (top / entry).is_symlink()]
        self._outside = outside
        self._crowded = set(filter(self._is_crowded, self._ignored))
        self.written: set[str] = set()
        self.places: set[str] = set()

    @contextmanager
    def following(self) -> Iterator[Access]:
        access = Access()
        sizes = {str(place): inventory.stamp(place).size for place in self._outside()}
        reads = Reads(self._top, self._sources | self.written)  # After our own look at the scripts.
        since = inventory.now(self._marker)
        yield access
        access.read = reads.seen()
        for path, stamp in self._everything(since):
            if stamp.changed_at >= since and not inventory.is_cache(path):
                access.written.add(path)
                if stamp.size > sizes.get(path, stamp.size):
                    access.appended.add(path)
        access.written -= self._sources
        self.written |= access.written

    def bulky_inputs(self, cache: Path) -> list[str]:
        bulky = set(self._crowded)
        for entry in filter(self._may_be_input, set(self._ignored) - bulky):
            found = dict(inventory.walk(self._top, start=entry))
            found = found or {entry: inventory.stamp(self._top / entry)}
            sizes = {path: stamp.size for path, stamp in found.items()}
            is_large_input = sum(sizes.values()) > _BULKY_BYTES and self.written.isdisjoint(found)
            largest = self._top / max(sizes, key=sizes.__getitem__)
            if is_large_input and not mirror.can_clone(largest, cache):
                bulky.add(entry)
        return sorted(bulky)

    def _everything(self, since: int) -> Iterator[tuple[str, Stamp]]:
        for entry in list(self._crowded):  # A build folder can be as full as a data set.
            sample = islice(inventory.walk(self._top, start=entry), inventory.MOST_FILES)
            if any(stamp.changed_at >= since for _, stamp in sample):
                self._crowded.remove(entry)
        outside = set(self._outside())
        for path, stamp in inventory.walk(self._top, self._crowded):
            if stat.S_ISLNK(stamp.mode):
                outside.add(Path(os.path.realpath(self._top / path)))
            yield path, stamp
        for place in outside:
            if not (place.is_relative_to(self._top) or self._top.is_relative_to(place)):
                self.places.add(str(place))
        # Out there, any program may link to a file or mark it as read.
        yield from (each for each in _files_in(self.places) if each[1].modified_at >= since)

    def _is_crowded(self, entry: str) -> bool:
        listed = islice(inventory.walk(self._top, start=entry), _BULKY_FILES + 1)
        return self._may_be_input(entry) and len(list(listed)) > _BULKY_FILES

    def _may_be_input(self, entry: str) -> bool:
        holds_sources = entry in self._sources or entry in self._source_folders
        return not (inventory.is_environment(self._top / entry) or holds_sources)


def _files_in(places: Iterable[str]) -> Iterator[tuple[str, Stamp]]:
    for place in map(Path, places):
        if os.path.isfile(place):
            yield str(place), inventory.stamp(place)
        for path, stamp in islice(inventory.walk(place), _MOST_FILES_OUTSIDE):
            yield f"{place}/{path}", stamp
