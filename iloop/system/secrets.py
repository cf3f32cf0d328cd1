"""Passwords, tokens and keys: masking them in text, and telling the files that hold them."""

from __future__ import annotations

import os
import re
import stat
from functools import cache

MASK = "***"

# How the name of a variable or a setting ends if it holds a secret.
_NAME = (
    r"(?:PASS(?:WORD|WD|PHRASE)|_PASS|_PWD|SECRET|TOKEN|CREDENTIALS?"
    r"|(?:API|ACCESS|SECRET|PRIVATE|AUTH|SIGNING|ENCRYPTION|LICENSE)[_-]?KEY(?:_BASE)?)"
)
# One word of a shell line. What a shell would expand or run is no secret, and stays in sight.
_WORD = r"""'[^'\n]+'|"[^"$`\n]+"|[^\s'"`$;&|<>(){}\[\],]+(?![^\s'";&|<>])"""
# Each has a group with what stays, and the secret follows it.
_AFTER_A_LABEL = (
    r"(://[^\s:/@]{0,200}:)[^\s/]{1,500}(?=@)",
    rf"({_NAME}=)(?:{_WORD})",
    rf"(?i)(\bpassword=|[?&][\w-]{{0,40}}{_NAME}=|--[\w-]{{0,40}}{_NAME}[= ](?!-))(?:{_WORD})",
    rf"""(?i)({_NAME}['"]? ?[:=] ?['"])[^\s'"$`{{}}]{{8,}}(?=['"])""",
    r"(?i)((?:authorization: *(?:bearer|basic|token)|x-api-key:|private-token:) +)[\w.~+/=-]+",
    r"""(\bcurl\b[^\n]{0,500}? (?:-u|--user) ['"]?[^\s:]+:)[^\s'"$]+""",
    r"(\b(?:mysql\w*|mariadb)\b[^\n]{0,500}? -p|\bredis-\w+\b[^\n]{0,500}? -a )[^\s$]+",
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w+/=\s]+",
)
_BY_ITS_SHAPE = (
    r"\b(?:gh[pousr]_|github_pat_|glpat-|sk-ant-|sk-proj-|[sr]k_live_|xox[abprs]-|hf_|npm_|pypi-)"
    r"(?=[\w-]{0,40}\d)[\w-]{20,}|\b(?:AKIA|ASIA)[0-9A-Z]{16}\b|\bAIza[\w-]{35}"
    r"|\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"
)
_SHORTEST_VALUE = 8

_PRIVATE_FILE = (
    r"(?:^|/)(?:\.env(?:\.(?!example|sample|template|dist)[\w.-]+)?|[\w.-]+\.env|\.envrc|\.netrc"
    r"|\.pgpass|\.pypirc|id_(?:rsa|dsa|ecdsa|ed25519)|credentials(?:\.json)?"
    r"|[^/]+\.(?:key|pem|p12|pfx|jks|keystore))$"
)
_FOR_OTHERS = 0o077


def masked(text: str) -> str:
    """For all text that leaves for a model, a page, a commit or a notice."""
    for value in _in_environment():
        text = text.replace(value, MASK)
    for pattern in _AFTER_A_LABEL:
        text = re.sub(pattern, rf"\1{MASK}", text)
    return re.sub(_BY_ITS_SHAPE, MASK, text)


def is_name(variable: str) -> bool:
    return bool(re.search(rf"{_NAME}$", variable))


@cache
def _in_environment() -> list[str]:
    """A failing command may print these with no label. A plain word or a path would be mangled."""
    values = (value for name, value in os.environ.items() if is_name(name))
    return [
        value
        for value in values
        if len(value) >= _SHORTEST_VALUE and not (value.isalpha() or os.path.isabs(value))
    ]


def looks_private(path: str, mode: int) -> bool:
    """By its name, or because only its owner may read it, unlike the user's other new files."""
    if re.search(_PRIVATE_FILE, path):
        return True
    return stat.S_ISREG(mode) and not mode & _FOR_OTHERS and ~_umask() & _FOR_OTHERS != 0


@cache
def _umask() -> int:
    mask = os.umask(_FOR_OTHERS)
    os.umask(mask)
    return mask
