"""One edit to a project, made of exact replacements."""

from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    """Replace the only occurrence of `old` in `path`. If `old` is None, add the file."""

    path: str
    old: str | None
    new: str


class Change(NamedTuple):
    name: str
    project: str
    kind: str
    edits: tuple[Edit, ...]

    def apply(self, root: Path) -> None:
        """Edit the project in `root`, or raise ValueError and leave it as it was."""
        texts: dict[Path, str] = {}
        for edit in self.edits:
            path = root / edit.path
            if edit.old is None:
                if path.exists():
                    raise ValueError(f"{self.name}: {edit.path} already exists")
                texts[path] = edit.new
                continue
            if path not in texts:
                texts[path] = path.read_text(encoding="utf-8")
            count = texts[path].count(edit.old)
            if count != 1:
                raise ValueError(f"{self.name}: {edit.old!r} occurs {count} times in {edit.path}")
            texts[path] = texts[path].replace(edit.old, edit.new)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")


def change(name: str, project: str, kind: str, *edits: Edit) -> Change:
    return Change(name, project, kind, edits)


def before(path: str, anchor: str, text: str) -> Edit:
    return Edit(path, anchor, text + anchor)


def after(path: str, anchor: str, text: str) -> Edit:
    return Edit(path, anchor, anchor + text)


def define(path: str, anchor: str, code: str) -> Edit:
    """Put top-level code above the definition that starts with `anchor`."""
    return before(path, anchor, code.strip() + "\n\n\n")
