"""A job's config as flat keys, and what makes the configs of different releases comparable.

Resuming and reports both compare configs through `comparable`.
"""

from typing import Any

MOVED: dict[str, str] = {}
"""From old path to new, each class or function that has moved. Stored configs and checkpoints name them."""

ADDED: dict[str, dict[str, Any]] = {
    "proxlab.solvers.dual_pgd.LPGDDual": {"start": "pinv"},
    "proxlab.data.ct_images.CTImages": {"patient_by": None, "hounsfield_offset": None},
}
"""For each `_target_`, the keys that it has gained since 0.1.0, at the value that gives the old behaviour.

Top-level keys go under "".
"""


def flatten(tree: dict[str, Any], prefix: str = "", joint: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}{joint}", joint)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def comparable(settings: dict[str, Any]) -> dict[str, Any]:
    """Flat `settings` with today's class names, and without `ADDED` keys that have their old value."""
    targets = {key: MOVED.get(str(name), name) for key, name in settings.items() if key.endswith("._target_")}
    as_before = dict(ADDED.get("", {}))
    for key, target in targets.items():
        as_before |= flatten(ADDED.get(str(target), {}), prefix=key.removesuffix("_target_"))
    return {
        key: value
        for key, value in (settings | targets).items()
        if key not in as_before or value != as_before[key]
    }
