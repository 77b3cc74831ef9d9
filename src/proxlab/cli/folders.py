"""Which folder each job of a sweep gets: the one that holds it already, or one named by its overrides."""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from proxlab.files import plain
from proxlab.runner.folder import read_record
from proxlab.runner.spec import deciding, typed_keys
from proxlab.settings import comparable, lacks_new_default, without_new_default

MAX_NAME = 150


def assign_folders(out: Path, settings: list[dict[str, Any]], overrides: list[list[str]]) -> list[Path]:
    """A job keeps its folder when its sweep grows, a value is spelt another way, or its trainer changes."""
    records = {path: record for path in sorted(out.glob("*/")) if (record := read_record(path))}
    folders: dict[int, Path] = {}
    # Find the folders that hold these jobs already.
    # Exact matches first: `trainer=cpu,gpu` is two jobs, and each must find its own folder.
    # Last, a job that leaves a new key to its default may be one that ran without that key.
    formerly = list(map(without_new_default, settings, map(typed_keys, overrides)))
    older = {path for path, record in records.items() if lacks_new_default(record["identity"]["config"])}
    passes = (comparable, settings, records), (deciding, settings, records), (deciding, formerly, older)
    for compared, wanted, among in passes:
        free = defaultdict(list)
        for path in sorted(set(among) - set(folders.values())):
            free[signature(compared(records[path]["identity"]["config"]))].append(path)
        for job, own in enumerate(wanted):
            if job not in folders and (matches := free[signature(compared(plain(own, str)))]):
                folders[job] = matches.pop(0)

    # Name the others.
    taken = set(folders.values())
    for job, name in enumerate(folder_names(overrides)):
        if job not in folders:
            while out / name in taken:
                name += "+"
            folders[job] = out / name
            taken.add(out / name)
    return [folders[job] for job in range(len(settings))]


def signature(settings: dict[str, Any]) -> str:
    return repr(sorted(settings.items()))


def folder_names(jobs: list[list[str]]) -> list[str]:
    """Each job's sorted overrides. A name that must be shortened keeps what varies, and ends in a hash."""
    jobs = [sorted(override.lstrip("+") for override in job) for job in jobs]
    constant = set.intersection(*map(set, jobs))
    short = _short_forms({override for job in jobs for override in job})
    names = []
    for job in jobs:
        full = ",".join(job) or "defaults"
        name = ",".join(short[override] for override in job) or "defaults"
        if len(name) > MAX_NAME:
            varying = [short[override] for override in job if override not in constant]
            name = _fitted(varying) if varying else name[:MAX_NAME]
        digest = hashlib.sha256(full.encode(errors="backslashreplace")).hexdigest()[:8]
        names.append(full if name == full else f"{name}-{digest}")
    return names


def _short_forms(overrides: set[str]) -> dict[str, str]:
    """Each override in plain letters, without the leading folders that all values of its key share."""
    by_key = defaultdict(list)
    for override in overrides:
        by_key[override.partition("=")[0]].append(override)
    short = {}
    for key, same in by_key.items():
        shared = os.path.commonprefix(same)  # noqa: RUF071 (these are overrides, not paths)
        folders, slash, _ = shared.removeprefix(key).rpartition("/")
        for override in same:
            text = f"{key}={override.removeprefix(key + folders + slash)}" if slash else override
            short[override] = re.sub(r"[^\w=,.+-]+", "_", text.replace("'", ""), flags=re.ASCII)
    return short


def _fitted(overrides: list[str]) -> str:
    """The overrides in MAX_NAME characters. The longest lose their middles, so that every key shows."""
    for half in range(MAX_NAME // 2, 0, -1):
        name = ",".join(
            text if len(text) <= 2 * half else f"{text[:half]}..{text[-half:]}" for text in overrides
        )
        if len(name) <= MAX_NAME:
            break
    return name[:MAX_NAME]
