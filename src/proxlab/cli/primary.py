"""--config-name: a user's own primary config, or a stored run's, laid over the one that proxlab ships."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from proxlab.errors import require
from proxlab.runner.folder import RESULT, read_json
from proxlab.runner.spec import PLACEMENT

SHIPPED_KEYS, OWN = "shipped_keys", "own_config"
"""The names under which Hydra finds the two layers."""
SELF = "_self_"
PAIRING = "pairing"
"""The group that follows the names of the data and the solver, unless it is chosen."""
LINKED = ("lam", "depth", "seed")
"""Top-level keys that act through `${...}` in the data and the solver."""


def find_primary(name: str, folders: list[Path]) -> Path | None:
    """`name` is a file in one of `folders`, or a path. Either may leave out `.yaml`."""
    file = Path(name if name.endswith((".yaml", ".yml")) else f"{name}.yaml").expanduser()
    return next((folder / file for folder in folders if (folder / file).is_file()), None)


def register_primary(file: Path, shipped: Path, typed: Collection[str]) -> dict[str, str]:
    """Make `OWN` a primary config with every key and group of `shipped`. `typed` are the overridden keys.

    Return a name for each part that the file spells out, as a stored run does, instead of choosing it.
    """
    own, keys = _read(file), _read(shipped)
    entries = {
        key: name for entry in keys.pop("defaults", []) if entry != SELF for key, name in entry.items()
    }
    groups = set(map(_group, entries))
    names: dict[str, str] = {}
    if (folder := file.resolve().parent).name == ".hydra":
        # Where that run went, and whether it went online, must not pass to this one.
        own = {key: value for key, value in own.items() if key not in PLACEMENT}
        names = read_json(folder.parent / RESULT).get("names") or {}
    listed = own.pop("defaults", [])
    require(isinstance(listed, list), f"defaults in {file} must be a list")
    chosen, others = _split(listed, groups, shipped.stem)
    spelt_out = {}
    for group in groups - chosen.keys():
        node = own.get(group)
        if isinstance(node, str) or (group == PAIRING and group in own and node is None):
            chosen[group] = own.pop(group)
        elif isinstance(node, dict) and ("_target_" in node or group == "trainer") and group in typed:
            del own[group]
        elif isinstance(node, dict) and "_target_" in node:
            chosen[group] = None
            spelt_out[group] = names.get(group) or str(node["_target_"]).rpartition(".")[2].lower()
            _link(node, own)
    if spelt_out.keys() == {"data"}:  # Hydra knows no name for them
        chosen.setdefault(PAIRING, f"{spelt_out['data']}_${{solver}}")
    layers = [{key: chosen.get(_group(key), name)} for key, name in entries.items()] + others
    defaults = [SHIPPED_KEYS, SELF, *layers] if listed[:1] == [SELF] else [SHIPPED_KEYS, *layers, SELF]
    ConfigStore.instance().store(SHIPPED_KEYS, keys, provider="proxlab")
    ConfigStore.instance().store(OWN, {"defaults": defaults, **own}, provider=str(file))
    return spelt_out


def _read(file: Path) -> dict[Any, Any]:
    text = file.read_text("utf-8", errors="replace")
    require(isinstance(yaml.safe_load(text), dict | None), f"{file} must hold keys and values")
    # OmegaConf's reading, not YAML's own, in which 1e-3 is text.
    return cast(dict[Any, Any], OmegaConf.to_container(OmegaConf.create(text)))


def _split(listed: list[Any], groups: Collection[str], shipped: str) -> tuple[dict[str, Any], list[Any]]:
    """A defaults list, as its choices in the shipped `groups` and its other entries."""
    chosen, others = {}, []
    for entry in listed:
        key = next(iter(entry), "") if isinstance(entry, dict) else ""
        if (group := _group(str(key))) in groups:
            chosen[group] = entry[key]
        elif entry not in (SELF, shipped):
            others.append(entry)
    return chosen, others


def _group(key: str) -> str:
    """The group that a key of a defaults list names, after any `override` or `optional`."""
    return key.rpartition(" ")[2].lstrip("/")


def _link(node: dict[str, Any], top: dict[str, Any]) -> None:
    """A stored config has its `${lam}` filled in. Put it back, or `lam=` would change nothing."""
    for key, value in node.items():
        if isinstance(value, dict):
            _link(value, top)
        elif key in LINKED and key in top and value == top[key]:
            node[key] = f"${{{key}}}"
