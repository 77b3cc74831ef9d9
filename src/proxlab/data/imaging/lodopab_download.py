"""Download LoDoPaB-CT: `python -m proxlab.data.imaging.lodopab_download FOLDER [PATTERN [RECORD_URL]]`."""

import hashlib
import json
import sys
from fnmatch import fnmatch
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from tqdm import tqdm

from proxlab.errors import InputError, require

RECORD = "https://zenodo.org/api/records/3384092"
TIMEOUT = 60


def download(folder: Path, pattern: str = "ground_truth_*.zip", record: str = RECORD) -> None:
    """The record's files that match `pattern`. A broken download goes on from where it stopped."""
    with urlopen(record, timeout=TIMEOUT) as response:
        files = [file for file in json.load(response)["files"] if fnmatch(file["key"], pattern)]
    require(files, f"no file of the record matches {pattern}")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        path = folder / Path(file["key"]).name
        if path.exists():
            require(
                _matches(path, file["checksum"]), f"{path} fails its checksum: move it away and try again"
            )
            continue
        part = path.with_name(f"{path.name}.part")
        _fetch(file["links"]["self"], part, file["size"])
        if not _matches(part, file["checksum"]):
            part.unlink()
            raise InputError(f"{path.name} arrived damaged: try again")
        part.rename(path)


def _fetch(url: str, part: Path, size: int) -> None:
    part.touch()
    if (start := part.stat().st_size) >= size:
        return
    with urlopen(Request(url, headers={"Range": f"bytes={start}-"}), timeout=TIMEOUT) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # the server sends the whole file instead
            start = 0
        bar = tqdm(desc=part.stem, initial=start, total=size, unit="B", unit_scale=True, disable=None)
        with part.open("ab" if start else "wb") as stream, bar:
            while chunk := response.read(2**20):
                bar.update(stream.write(chunk))
    require(part.stat().st_size >= size, f"the download of {part.stem} broke off: run this again to resume")


def _matches(path: Path, checksum: str) -> bool:
    algorithm, _, digest = checksum.partition(":")
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest() == digest


if __name__ == "__main__":
    try:
        download(Path(sys.argv[1]), *sys.argv[2:])
    except (InputError, OSError, HTTPException) as error:
        sys.exit(f"error: {error}")
