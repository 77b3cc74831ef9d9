"""Reading a checkpoint file. Loading, `model=` and resuming all come through `read`."""

import stat
import zipfile
from pathlib import Path
from typing import Any

import torch

from proxlab.errors import InputError, require

FORMAT = 1
KEY = "proxlab"
ZIP_START = b"PK\x03\x04"


def read(path: str | Path) -> dict[str, Any]:
    """A checkpoint or a plain state dict. Nothing is unpickled but tensors and plain values."""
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
    version = checkpoint.get(KEY, {}).get("format", FORMAT)
    require(version <= FORMAT, f"{path} has format {version}, which needs a newer proxlab")
    return checkpoint


def _verify(archive: zipfile.ZipFile) -> None:
    """Torch writes checksums, unless it is told not to, and never looks at them."""
    members = archive.infolist()
    if any(member.CRC for member in members) and (name := archive.testzip()):
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    # No checksum covers this flag, and torch would leave the tensor's memory as it found it.
    if any(member.file_size and member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for member in members):
        raise zipfile.BadZipFile("a file is marked as a folder")
