"""The text of an experiment's change, without its comments."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import cached_property

from iloop.optimize import code_size
from iloop.tree.snapshots import Snapshots

_SEED_NAME = r"(?i:\w{0,40}seed|random_state)"
_SEEDING = rf"(?:{_SEED_NAME}|seed_everything|manual_seed_all|srand)"
_GENERATORS = ("Random", "RandomState", "default_rng", "PRNGKey", "NewSource", "seed_from_u64")
_AFTER_GENERATOR = "|".join(rf"(?<=\b{name}\()" for name in _GENERATORS)
_SEED_VALUE = rf"(?:\d\w*|None|{_SEED_NAME})(?: ?[-+*^%] ?\d+)*"
# `np.random.seed(7)`, the 7 of `Random(7)`, `SEED: int = 7`, `random_state=seed + 1`,
# `"seed": 7` or `--seed 7`.
_SEED = re.compile(
    rf"(?<![\w.])(?:\w+\.){{0,4}}{_SEEDING}\((?:seed=)?{_SEED_VALUE}\)"
    rf"|(?:{_AFTER_GENERATOR}){_SEED_VALUE}(?=\))"
    rf"|(?<!\w){_SEED_NAME}[\"']?(?: ?: ?int)?(?: ?(?::=|[=:]) ?| |[\"'],[^\n]{{0,40}}default=)"
    rf"{_SEED_VALUE}"
)


class Edit:
    def __init__(self, snapshots: Snapshots, before: str, after: str, paths: list[str]) -> None:
        self._snapshots = snapshots
        self._versions = (before, after)
        self._paths = paths

    def __getstate__(self) -> dict[str, str]:
        """A node of a cluster gets only what `adds` needs."""
        return {"old": self.old, "new": self.new}

    @cached_property
    def _code(self) -> list[dict[str, str | None]]:
        return [code_size.code(self._snapshots, each, self._paths) for each in self._versions]

    @cached_property
    def old(self) -> str:
        return "\n".join(filter(None, self._code[0].values()))

    @cached_property
    def new(self) -> str:
        return "\n".join(filter(None, self._code[1].values()))

    def adds(self, pattern: str) -> str:
        """A match that the new code has more often than the old, if there is one."""
        before = [match[0] for match in re.finditer(pattern, self.old, re.MULTILINE)]
        after = [match[0] for match in re.finditer(pattern, self.new, re.MULTILINE)]
        if len(after) <= len(before) and set(after) <= set(before):
            return ""
        return next(iter(Counter(after) - Counter(before))).strip()

    @property
    def _is_readable(self) -> bool:
        old, new = self._code
        return old.keys() == new.keys() and None not in (*old.values(), *new.values())

    @property
    def is_only_comments(self) -> bool:
        """Or docstrings, or spacing that no language minds."""
        if not (self._is_readable and all(map(code_size.is_code, self._paths))):
            return False
        old, new = self._code
        return all(_layout(old[path] or "") == _layout(new[path] or "") for path in old)

    @property
    def changes_a_seed(self) -> bool:
        seeds = [re.sub(r"\s", "", " ".join(_SEED.findall(code))) for code in (self.old, self.new)]
        return seeds[0] != seeds[1]

    @property
    def is_only_a_seed(self) -> bool:
        if not self._is_readable:
            return False
        is_seed_file = all("seed" in os.path.basename(path).lower() for path in self._paths)
        if is_seed_file and self.old.strip().isdecimal() and self.new.strip().isdecimal():
            return True
        return self.changes_a_seed and _without_seeds(self.old) == _without_seeds(self.new)


def _layout(code: str) -> list[tuple[int, list[str]]]:
    """Each line's indentation and words."""
    lines = filter(str.strip, code.splitlines())
    return [(len(line) - len(line.lstrip()), code_size.words(line)) for line in lines]


def _without_seeds(code: str) -> list[str]:
    return [word for word in code_size.words(_SEED.sub("", code)) if word not in ",;"]
