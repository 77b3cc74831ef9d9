"""All that proxlab takes from Hydra's private modules, which is why pyproject.toml bounds Hydra's version.

Hydra's public way in, `@hydra.main`, ends a sweep at its first failure and composes each job from nothing.
"""

from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.plugins.completion_plugin import DefaultCompletionPlugin
from hydra.types import HydraContext
from omegaconf import DictConfig


def start_hydra(shipped: Path, own: list[Path]) -> Hydra:
    """A new Hydra that finds configs in these folders, as it would with --config-dir."""
    search_path = create_config_search_path(f"file://{shipped}")
    for folder in own:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
    version.setbase("1.3")
    GlobalHydra.instance().clear()
    return Hydra.create_main_hydra2("proxlab", search_path)


def is_group(hydra: Hydra, key: str) -> bool:
    return cast(ConfigLoaderImpl, hydra.config_loader).repository.group_exists(key)


def is_config(hydra: Hydra, path: str) -> bool:
    return cast(ConfigLoaderImpl, hydra.config_loader).repository.config_exists(path)


def apply_override(override: Override, config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


def combinations(axes: list[Override]) -> list[list[str]]:
    """The overrides of each job in the grid."""
    [batch] = BasicSweeper.split_arguments(axes, max_batch_size=None)
    return batch


def completions(hydra: Hydra, primary: str, line: str) -> list[str]:
    """What may take the place of the last word of `line`, which holds overrides alone."""
    plugin = DefaultCompletionPlugin(hydra.config_loader)
    return plugin._query(primary, line)


def launcher_context(config_loader: Any, config: DictConfig) -> HydraContext:
    return HydraContext(config_loader=config_loader, callbacks=Callbacks(config))
