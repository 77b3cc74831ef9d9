"""What a scan's results were made from, so that a later job can tell whether they still hold."""

from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from isal import isal_zlib

from proxlab.files import plain
from proxlab.io import bids
from proxlab.io.files import reading

TIMING_KEYS = ("RepetitionTime", "StartTime", "VolumeTiming")
"""All that the estimate takes from a sidecar."""


def provenance_of(files: dict[str, Path], options: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """Files count by their content and not by their place, so a study may be moved or copied."""
    sidecar, known = bids.sidecar_of(files["bold"]), earlier.get("inputs", {})
    settings = {key: value for key, value in options.items() if key not in files and value is not None}
    settings |= {key: sidecar[key] for key in TIMING_KEYS if key in sidecar}
    return {
        "options": plain(settings | {"version": version("proxlab")}),  # a study must not mix two methods
        "inputs": {role: _fingerprint(file, known.get(role, {})) for role, file in files.items()},
    }


def changes(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The options and inputs that differ."""

    def contents(record: dict[str, Any]) -> dict[str, Any]:
        inputs = record.get("inputs", {}).items()
        return record.get("options", {}) | {role: [file["bytes"], file["crc32"]] for role, file in inputs}

    before, after = contents(earlier), contents(now)
    return [key for key in after | before if before.get(key) != after.get(key)]


def _fingerprint(file: Path, known: dict[str, Any]) -> dict[str, Any]:
    """A file is read only if its path, size or time is not the `known` one."""
    with reading(file):
        status = file.stat()
        stamp = {"path": str(file), "bytes": status.st_size, "modified": status.st_mtime_ns}
        if stamp.items() <= known.items():
            return known
        checksum = 0
        with file.open("rb") as stream:
            for block in iter(partial(stream.read, 2**20), b""):
                checksum = isal_zlib.crc32(block, checksum)
    return stamp | {"crc32": checksum}
