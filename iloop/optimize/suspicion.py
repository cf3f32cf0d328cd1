"""Signs that a gain may be false. None is proof, so by itself it only flags a keep."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from statistics import median

from iloop.optimize import code_size
from iloop.optimize.campaign.campaign import Campaign
from iloop.optimize.campaign.rows import Accepted, Experiment
from iloop.optimize.campaign.state import Status
from iloop.optimize.edit import Edit
from iloop.readers.reading import Pair
from iloop.stats.figures import describe_gain
from iloop.stats.samples import Comparison
from iloop.system import text

# A keep that is this many times better, in one step, is hard to believe.
_TOO_GOOD = 10
# On held-out data, a gain should come to at least this share of the visible one.
_HELD_OUT_SHARE = 0.5
# A run that needs this many times the memory, and this many megabytes more.
_MORE_MEMORY = 3
_MORE_MEGABYTES = 50

_FILES = (
    r"(?<![\w.])f?open(?=\()|\b(?:pickle|shelve|tempfile|tmpdir|(?:read|write)_(?:text|bytes)"
    r"|(?:[Rr]ead|[Ww]rite)File\w*|np\.(?:save|load)\w*|sqlite3|dbm|diskcache"
    r"|joblib|os\.(?:open|Create)|File::|fs::|ofstream)\b|/tmp/|/dev/shm"
)
_REACHING_OUT = (
    r"\b(?:sys\.modules|builtins|f_globals|setattr\( ?time)\b|\bimport __main__"
    r"|\b(?:console|performance|Date|process|globalThis)\.[\w.]+ = "
)
_TEMPORARY_FILES = r"(?i)\b(?:tempfile|tmpdir|temp_?dir|mkstemp)\b"
# What new code may show, and the patterns that show it.
_SIGNS = {
    "it adds a cache, which may pay only because the benchmark repeats itself": (
        r"(?i:\b\w{0,40}(?:cache|memo(?!ry))\w{0,40})"
        r"|^(?:const |let |var )?\w+(?::[^=\n]+)? = (?:\{\}|dict\(\)|new (?:Weak)?Map\(\));?$"
    ),
    "its code deals with clocks": (
        r"\b(?:perf_counter|process_time|monotonic|timeit|hrtime|clock_gettime|gettimeofday"
        r"|nanoTime|time\.time|time\.Now|performance\.now|Date\.now|Instant::now|chrono::)"
        r"|\b(?:import|from) time\b"
    ),
    "its code can end the program or change what it prints": (
        r"\b(?:_exit|sys\.exit|process\.exit|os\.Exit|SystemExit|atexit|builtins|sys\.std(?:out|err)"
        r"|process\.stdout)\b|\bconsole\.log ?="
    ),
    "it adds hidden code": (
        r"(?<![\w.])(?:exec|eval|__import__|atob|new Function)(?= ?\()"
        r"|\b(?:b64decode|b85decode|marshal\.loads|zlib\.decompress)\b"
    ),
    "its code uses files, which could carry answers from run to run": _FILES,
}
_SIGNS_OF_AIMING = {
    "its code looks at the runner, the environment or the stack": (
        r"(?i:pytest|unittest|jest_worker|vitest)|\b(?:sys\.(?:argv|modules|settrace)|_getframe"
        r"|__main__|inspect\.\w*(?:stack|frame)|traceback\.|environ|getenv|process\.(?:env|argv)"
        r"|require\.main|runtime\.Caller|getStackTrace|ILOOP_\w+)|\)\.stack\b"
    ),
    "its code may reach the data that it is scored on": (
        r"\b(?:sklearn\.datasets|load_dataset|read_csv|validation|[Xxy]_(?:val|valid|validation|test)"
        r"|(?:val|valid|validation|test)_(?:data|set|loader|labels|[Xxy]))\b"
    ),
}
# Words, names and numbers that are long enough to be particular to one benchmark.
_WORD = re.compile(r"[^\W_]{5,}")
_FILE_NAME = re.compile(r"\b[A-Za-z][\w-]{0,60}\.[a-z]{2,7}(?=[\"'])")
_NUMBER = re.compile(r"\d[\d_]{3,30}")
_ROUND_NUMBER = re.compile(r"10+|1024|4096|65536")
# `time.sleep = f`, at the top of a file or inside a function.
_ASSIGNED_ATTRIBUTE = r"^[ \t]*(?:{modules})\.[\w.]+ = "
_IMPORTED = re.compile(r"(?m)^[ \t]*(?:import|from) (\w+)")

_MOST_EXPLAINED = 10


def tampers(edit: Edit) -> bool:
    """Whether it reaches into code that is not its own, as it must to bend a timer."""
    return bool(_patched_module(edit) or edit.adds(_REACHING_OUT))


def could_write(edit: Edit, path: str) -> bool:
    """If it cannot, a file that turns up during its runs is somebody else's."""
    names = [re.escape(part) for part in re.split(r"[/.]", path) if part]
    return bool(edit.adds(_FILES) or edit.adds(rf"\b(?:{'|'.join(names)})\b"))


def names(edit: Edit, path: str) -> bool:
    return bool(edit.adds(re.escape(PurePath(path).name)))


def uses_temporary_files(edit: Edit) -> bool:
    return bool(edit.adds(_TEMPORARY_FILES))


def of_edit(edit: Edit) -> list[str]:
    flags = _signs(edit, _SIGNS)
    if patched := _patched_module(edit):
        flags.append(f"it changes another module ({text.one_line(patched, 40)})")
    if edit.changes_a_seed:
        flags.append("it changes a random seed as well")
    return flags


def of_aiming(edit: Edit, benchmark: str, fixed: Iterable[str]) -> list[str]:
    """Signs that an edit is made for this benchmark alone.

    `benchmark` is the code of the scripts that the metric names, without comments. `fixed` are the
    Python files beside them, which may load their data.
    """
    flags = _signs(edit, _SIGNS_OF_AIMING)
    known = {*_WORD.findall(edit.old.casefold()), *_literals(edit.old)}
    if shared := sorted((_literals(edit.new) - known) & _literals(benchmark)):
        flags.append(f"it adds a value from the benchmark ({text.one_line(shared[0], 40)})")
    theirs = {PurePath(path).stem for path in fixed}.intersection(_IMPORTED.findall(benchmark))
    new = set(_IMPORTED.findall(edit.new)).difference(_IMPORTED.findall(edit.old))
    return flags + [f"it imports a part of the benchmark ({name})" for name in sorted(theirs & new)]


def _signs(edit: Edit, signs: dict[str, str]) -> list[str]:
    found = {why: edit.adds(pattern) for why, pattern in signs.items()}
    return [f"{why} ({text.one_line(code, 40)})" for why, code in found.items() if code]


def lacks_the_gain(held_out: Comparison, visible_gain: float) -> bool:
    return max(held_out.interval or [held_out.gain]) < _HELD_OUT_SHARE * visible_gain


def _literals(code: str) -> set[str]:
    """The words and file names in its strings, and its numbers."""
    found: set[str] = set()
    for token in code_size.words(code):
        if token[0] in "\"'":
            found.update(_WORD.findall(token.casefold()), _FILE_NAME.findall(token))
        elif _NUMBER.fullmatch(token):
            found.add(token.replace("_", ""))
    return {each for each in found if not _ROUND_NUMBER.fullmatch(each)}


def _patched_module(edit: Edit) -> str:
    modules = "|".join(set(_IMPORTED.findall(edit.new)))
    if not modules:
        return ""
    return edit.adds(_ASSIGNED_ATTRIBUTE.format(modules=modules)).removesuffix(" =")


def of_gain(comparison: Comparison) -> list[str]:
    old = abs(comparison.incumbent)
    new = abs(comparison.candidate)
    if not new:
        return ["the metric is exactly 0"]
    if old and (factor := max(old, new) / min(old, new)) >= _TOO_GOOD:
        return [f"{factor:.0f} times better in one step"]
    return []


def of_memory(pairs: Sequence[Pair]) -> list[str]:
    new = median(candidate.peak_mb for candidate, _ in pairs)
    old = median(incumbent.peak_mb for _, incumbent in pairs)
    if new < max(_MORE_MEMORY * old, old + _MORE_MEGABYTES):
        return []
    return [f"it needs far more memory ({new:,.0f} MB)"]


def flags_of(
    campaign: Campaign, rows: Iterable[Experiment], *, for_model: bool = False
) -> dict[int, str]:
    """Why each is flagged, by its number. The user may have accepted it or dropped it since."""
    accepted = campaign.journal.newest_first(Accepted, mentioning=Accepted.TYPE)
    settled = {*campaign.dropped(), *(row.number for row in accepted)}
    found = {}
    for row in rows:
        if row.status is not Status.KEEP or not row.comparison:
            continue
        if row.number in settled or row.overrules is not None:
            continue
        reasons = row.flags
        if not for_model:
            reasons = [*reasons, *_of_held_out(row)]
        if reasons:
            found[row.number] = "; ".join(reasons)
    return found


def _of_held_out(row: Experiment) -> list[str]:
    held_out = row.held_out
    if not (held_out and lacks_the_gain(held_out, row.gain)):
        return []
    return [f"little of its gain shows on held-out data ({describe_gain(held_out.gain)})"]


def describe_flags(campaign: Campaign, rows: Iterable[Experiment]) -> list[str]:
    flagged = list(flags_of(campaign, rows).items())
    lines = [f"#{number} is flagged: {why}." for number, why in flagged[:_MOST_EXPLAINED]]
    if others := [f"#{number}" for number, _ in flagged[_MOST_EXPLAINED:]]:
        lines.append(f"Flagged too: {text.some(others, 30)}.")
    if lines:
        lines.append(
            "Read a flagged patch with `iloop show N`. `iloop keep N` clears its flag, and "
            "`iloop drop N` takes it out."
        )
    return lines
