"""The defaults that `conf/` holds, for Python code that does without Hydra."""

import re
from pathlib import Path
from typing import Any

import yaml

from proxlab.settings import flatten

CONF = Path(__file__).with_name("conf").resolve()
REFERENCE = re.compile(r"\$\{(oc\.select:)?(?P<key>[\w.]+)(,(?P<fallback>.*))?\}")
"""`${key}`, or `${oc.select:key,fallback}`."""
NOT_ARGUMENTS = ("training", "default_depth", "default_model")
"""Keys of a solver's node that its constructor is not given."""


def names(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def read(name: str) -> dict[str, Any]:
    """A file such as `solver/lpgd_taut`, on top of the files beside it that its `defaults` name."""
    node = yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8"))
    for base in reversed(node.pop("defaults", [])):
        if isinstance(base, str) and base != "_self_":
            node = merged(read(str(Path(name).with_name(Path(base).name))), node)
    return node


def merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def resolved(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with the value in the place of each reference."""
    flat = flatten(config)

    def resolve(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolve(item) for key, item in value.items()}
        if isinstance(value, str) and (reference := REFERENCE.fullmatch(value)):
            return resolve(flat.get(reference["key"], yaml.safe_load(reference["fallback"] or "null")))
        return value

    return resolve(config)
