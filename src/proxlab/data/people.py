"""Splits that keep each person's files together."""

from collections.abc import Iterable
from pathlib import Path

from proxlab.errors import require
from proxlab.io.people import natural_order, owners, plain_label
from proxlab.io.pictures import PICTURES
from proxlab.problems.splitting import VALIDATION_EVERY


def validating(training: Iterable[str]) -> set[str]:
    """Every fifth of these people; but nobody, if there is only one to train on."""
    people = sorted(set(training), key=natural_order)
    return set(people[1::VALIDATION_EVERY])


def split_pictures(path: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """The training, validation and test pictures. One person's, as in a subfolder, stay together."""
    files = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in PICTURES)
    require(
        len(files) >= 2,
        f"data.path={path} must be a folder of two pictures or more: one trains and one tests",
    )
    people = [plain_label(name) for name, _ in owners([file.relative_to(path) for file in files])]
    if len(set(people)) == 1:
        people = list(map(str, files))
    order = list(dict.fromkeys(people))
    training = set(order[: len(order) // 2])
    held_out = validating(training)
    train, val, test = (
        [file for file, person in zip(files, people, strict=True) if person in part]
        for part in (training - held_out, held_out, set(order) - training)
    )
    return train, val, test
