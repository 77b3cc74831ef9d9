"""Paths as a shell hands them over, rewritten so that Hydra's grammar reads them as text."""

import os
import re
from collections.abc import Collection

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from proxlab.errors import require


def protect(override: str, paths: Collection[str], sweep: bool) -> str:
    """`override`, with its value quoted if it is a path. `paths` are the keys that always hold one."""
    key, equals, value = override.partition("=")
    require(equals or key.startswith("~"), f"expected KEY=VALUE, not {override!r}")
    require(key.isascii(), f"unknown key {key}: keys are spelt in ASCII, as in lam")
    if not equals or value == "null":
        return override
    is_path = key.lstrip("+") in paths
    require(value or not is_path, f"{key}= is empty")
    # The whole value names a file.
    if _exists(value) and (is_path or _is_file_name_with_syntax(value)):
        parts = value.split(",")
        ambiguous = sweep and key != "out" and len(parts) > 1 and all(map(_exists, parts))
        require(
            not ambiguous, f"{override} names one file and several: put it, or each part, in \"'quotes'\""
        )
        return f"{key}={_path(value)}"
    # The user has quoted it.
    if value[:1] in "'\"" and _parses(override):
        return override
    # Not a path: Hydra's own reading holds, if it has one.
    if not is_path:
        return override if _parses(override) else f"{key}={quoted(value)}"
    # Several inputs, as a list or a sweep. `out` is always one path, and need not exist yet.
    if key != "out" and value.startswith("[") and value.endswith("]"):
        return override if value[1] in "'\"" else f"{key}=[{_paths(value[1:-1])}]"
    if key != "out" and sweep and any(map(_exists, value.split(","))):
        return f"{key}={_paths(value)}"
    return f"{key}={_path(value)}"


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_file_name_with_syntax(value: str) -> bool:
    """Whether it looks like a file's name and holds signs of Hydra's grammar, as `scan[1].npy` does.

    `0.1,0.8` has neither a folder nor an ending, so it is a sweep even if a file has that name.
    """
    return bool(set(value) & set(",[]{}()\\") and re.search(r"/|\.(?![eE]\d)[A-Za-z]\w*$", value))


def _path(text: str) -> str:
    path = os.path.expanduser(text)  # noqa: PTH111 (Path would tidy the text, and fail on ~nobody)
    return quoted(path.replace("${", r"\${") if _exists(path) else path)


def _paths(text: str) -> str:
    return ",".join(_path(part.strip()) for part in text.split(","))


def _exists(text: str) -> bool:
    return os.path.lexists(os.path.expanduser(text))  # noqa: PTH111


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True
