"""Writing a checkpoint, and reading one of any release. Loading, `model=` and resuming all call `read`.

Under `KEY` a checkpoint describes its solver and problem, each by a class's path. When its module moves, it
needs a row in `settings.MOVED` and nothing else. Any other change raises `FORMAT` and adds a migration.
"""

import io
import stat
import zipfile
from pathlib import Path
from typing import Any

import torch

from proxlab.errors import InputError, require
from proxlab.files import atomic
from proxlab.settings import moved

FORMAT = 2
KEY = "proxlab"
ZIP_START = b"PK\x03\x04"


def write(path: Path, checkpoint: dict[str, Any]) -> None:
    # Through memory, since torch's own file writer hides the cause of a failure.
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with atomic(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def read(path: str | Path) -> dict[str, Any]:
    """A plain state dict, or a checkpoint in today's format and with today's class paths."""
    checkpoint = _unpack(path)
    if KEY not in checkpoint:
        return checkpoint
    try:
        version = checkpoint[KEY]["format"]
        require(version <= FORMAT, f"{path} has format {version}, which needs a newer proxlab")
        for old in range(version, FORMAT):
            MIGRATIONS[old](checkpoint)
        for part in ("solver", "problem"):
            _follow_moves(checkpoint[KEY][part])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its description of the solver is incomplete") from error
    return checkpoint


def _from_format_1(checkpoint: dict[str, Any]) -> None:
    """Format 2 says whether training had finished. In format 1, it had unless Lightning's state is there."""
    checkpoint[KEY] |= {"format": 2, "finished": "loops" not in checkpoint}


MIGRATIONS = {1: _from_format_1}
"""For each earlier format, what turns a checkpoint into one of the next."""


def _follow_moves(node: dict[str, Any]) -> None:
    node["class"] = moved(node["class"])
    for field in node.get("fields", {}).values():
        if isinstance(field, dict):
            _follow_moves(field)


def _unpack(path: str | Path) -> dict[str, Any]:
    """Nothing is unpickled but tensors and plain values."""
    require(Path(path).is_file(), f"the model {path} does not exist")
    with Path(path).open("rb") as file:
        try:
            # Torch wrote no zip files, and so no checksums, before its version 1.6.
            if file.read(len(ZIP_START)) == ZIP_START:
                _verify(zipfile.ZipFile(file))
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # zipfile and torch raise a different type for each kind of damage
            raise InputError(f"{path} is damaged, or holds more than tensors and plain values") from error
    require(isinstance(checkpoint, dict), f"{path} is neither a checkpoint nor a state dict")
    return checkpoint


def _verify(archive: zipfile.ZipFile) -> None:
    """Check the zip file's checksums. Torch never does, and can be told to write them all as 0."""
    members = archive.infolist()
    if any(member.CRC for member in members) and (name := archive.testzip()):
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    # No checksum covers the flag that marks a folder. If damage sets it, torch loads uninitialised memory.
    if any(member.file_size and member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for member in members):
        raise zipfile.BadZipFile("a file is marked as a folder")
