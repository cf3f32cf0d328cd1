"""Reading the tags, such as `<promise>`, with which the model signals to iloop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# A tag and its content: `<promise>DONE</promise>`.
_TAG = re.compile(r"<(promise|loop-abort|loop-pause|experiment)>((?:(?!<\1>).)*?)</\1>", re.DOTALL)
# A code fence, perhaps in a quotation or a list, and the rest of its line: `> - ~~~python`.
_FENCE = re.compile(r"[\s>]*(?:[-*+] +|\d+\. +)?(`{3,}(?!.*`)|~{3,})(.*)")
# Inline code: `text`, ``text`` or <code>text</code>.
_CODE_SPAN = re.compile(r"(?<!`)(`{1,9})(?!`).+?(?<!`)\1(?!`)|<code>(?:(?!<code>).)*?</code>")
_EMPHASIS = " \t\r\u00a0*_"
_MAX_LOOKAHEAD = 1000


class Signals(NamedTuple):
    abort: str | None = None
    pause: str | None = None
    promised: bool = False
    wrong_promise: bool = False
    mentioned: str | None = None
    """A tag that was ignored because it was in code or in the middle of a line."""
    experiment: str | None = None

    @property
    def leaving(self) -> bool:
        return self.abort is not None or self.pause is not None


def read(reply: list[str], promise: str | None) -> Signals:
    """The signals in the text blocks of one iteration's reply."""
    sent: dict[str, list[str]] = {}
    mentioned = None
    for block in reply:
        for tag, content, is_signal in _tags(block):
            if is_signal or tag == "experiment":
                sent.setdefault(tag, []).append(" ".join(content.split()))
            else:
                mentioned = tag
    if mentioned in sent:
        mentioned = None
    promises = {_without_spaces(each) for each in sent.get("promise", [])}
    promised = promise is not None and _without_spaces(promise) in promises
    last = {tag: contents[-1] for tag, contents in sent.items()}
    return Signals(
        abort=last.get("loop-abort"),
        pause=last.get("loop-pause"),
        promised=promised,
        wrong_promise=bool(promises) and not promised,
        mentioned=mentioned,
        experiment=last.get("experiment"),
    )


def name_of_experiment(reply: list[str]) -> str:
    """The content of the `<experiment>` tag, or else the first line of the last text block."""
    lines = filter(str.strip, "".join(reply[-1:]).splitlines())
    return read(reply, None).experiment or next(lines, "")


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _tags(block: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each tag's name, its content, and whether it is a signal.

    A tag is a signal if it begins or ends a line and is not formatted as code.
    """
    if "</" not in block:
        return
    masked = "\n".join(_mask_code(block.split("\n")))
    for match in _TAG.finditer(block):
        start, end = match.span()
        before = block[max(start - _MAX_LOOKAHEAD, 0) : start].rpartition("\n")[2]
        after = block[end : end + _MAX_LOOKAHEAD].partition("\n")[0]
        at_edge = not before.strip(_EMPHASIS) or not after.strip(_EMPHASIS)
        outside_code = masked[start] == "<" and masked[end - 1] == ">"
        yield match[1], match[2], at_edge and outside_code


def _mask_code(lines: list[str]) -> Iterator[str]:
    """Yield the lines with every character of Markdown code replaced by `#`."""
    open_fence = ""
    may_be_indented_code = False
    for line in lines:
        fence = _FENCE.match(line)
        is_indented_code = may_be_indented_code and line.startswith(("    ", "\t"))
        if open_fence or fence or is_indented_code:
            yield "#" * len(line)
        else:
            yield _CODE_SPAN.sub(lambda span: "#" * len(span[0]), line)
        if fence:
            marks, rest = fence.groups()
            if not open_fence:
                open_fence = marks
            elif marks.startswith(open_fence) and not rest.strip():
                open_fence = ""
        may_be_indented_code = is_indented_code or not line.strip()
