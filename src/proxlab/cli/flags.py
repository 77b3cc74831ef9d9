"""Hydra's flags that print something and run nothing: --cfg, --info and --shell-completion."""

import os
import re
import shlex
from contextlib import suppress
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from proxlab.cli.command import Command, Parser, in_one_line, opened
from proxlab.errors import InputError, require
from proxlab.runner.hydra_private import completions

PLAIN_WORD = re.compile(r"[\w=./+~@,-]+")
"""Bash expands the words that it is offered, so a file named `$(...)` must not be among them."""


def answer_flags(command: Command) -> bool:
    """Return whether the command had one."""
    arguments = command.arguments
    if arguments.shell_completion:
        _serve_shell(command)
    elif arguments.info:
        command.compose(command.overrides)  # Hydra would answer a mistake with a traceback
        command.hydra.show_info(arguments.info, command.primary, list(map(opened, command.overrides)))
    elif arguments.cfg:
        _show_config(command)
    return bool(arguments.shell_completion or arguments.info or arguments.cfg)


def _show_config(command: Command) -> None:
    config, part = command.compose(command.overrides), command.arguments.cfg
    config.hydra.job.num, config.hydra.runtime.output_dir = 0, "."  # Hydra's defaults refer to these
    HydraConfig.instance().set_config(config)
    with in_one_line():
        tree = cast(dict[str, Any], OmegaConf.to_container(config, resolve=command.arguments.resolve))
    shown = {key: node for key, node in tree.items() if part in ("all", "hydra" if key == "hydra" else "job")}
    print(OmegaConf.to_yaml(shown), end="")


def _serve_shell(command: Command) -> None:
    request = " ".join(command.overrides)
    require(
        re.fullmatch("(install|uninstall|query)=(bash|zsh|fish)", request),
        "--shell-completion takes install=SHELL or uninstall=SHELL, where SHELL is bash, zsh or fish",
    )
    if not request.startswith("query"):
        command.hydra.shell_completion(command.primary, command.overrides)
        return
    # A line that is still being typed may be wrong in any way, and Tab must stay quiet.
    with suppress(InputError, OSError, ValueError), in_one_line():
        line = os.environ.get("COMP_LINE", "")
        line = line[: int(os.environ.get("COMP_POINT") or len(line))]
        print(*_offers(command.name, line), sep="\n" if request.endswith("fish") else " ")


def _offers(program: str, line: str) -> list[str]:
    """Hydra's own answer would ignore the line's --config-dir, and offer every program all groups."""
    words = [os.path.expanduser(word) for word in shlex.split(line)[1:]]  # noqa: PTH111
    last = words.pop() if words and not line.endswith(" ") else ""
    if last.startswith("-"):
        return []

    parser = Parser("", sweeps=True, add_help=False)
    command = Command(program, parser.parse_intermixed_args(words), ())
    config = command.compose([])
    groups = set(config.hydra.runtime.choices)
    # Only the choice of config files decides which keys there are. Of several, the first stands for all.
    choices = [text.partition(",")[0] for text in command.overrides if text.partition("=")[0] in groups]
    known = {*config, *groups} - (set() if program == "config" else {"hydra"})
    return [
        offer
        for offer in completions(command.hydra, command.primary, " ".join([*choices, last]))
        if PLAIN_WORD.fullmatch(offer) and re.split("[=./]", offer.lstrip("+~"))[0] in known
    ]
