"""What to run, and how it ended."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proxlab.errors import (
    DivergedError,
    InputError,
    is_number,
    require,
    require_choice,
    require_count,
    require_seed,
)
from proxlab.result_file import SPLITS
from proxlab.runner.tracking.mode import mode_of
from proxlab.settings import comparable, flatten
from proxlab.shipped import model_path

FINISHED = ("done", "diverged")
"""The statuses that are results. A job with any other is run again by the same command."""

PLACEMENT = ("out", "overwrite", "logger")
"""The keys that say where results go, and have no effect on them."""

FREE_ON_RESUME = ("save_estimate", "trainer.accelerator", "trainer.devices", "trainer.strategy")
"""The keys that may differ when a job resumes. Others, such as `trainer.max_epochs`, change its result."""

LOGGER_KEYS = ("mode", "project", "entity", "group", "share_patient_data")


@dataclass(frozen=True)
class Job:
    label: str
    """The overrides that tell it from the other jobs of its sweep."""
    config: dict[str, Any]
    names: dict[str, str | None]
    """The config files chosen for `data`, `solver` and `experiment`."""
    overrides: list[str]

    @property
    def folder(self) -> Path:
        return Path(self.config["out"])

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.config)

    @property
    def typed(self) -> set[str]:
        return typed_keys(self.overrides)

    @property
    def model(self) -> Path | None:
        return None if self.config["model"] is None else model_path(str(self.config["model"]))

    @property
    def split(self) -> str:
        return str(self.config["split"])

    @property
    def learned(self) -> bool:
        return "training" in self.config["solver"]

    @property
    def data_key(self) -> str:
        """Equal for jobs that load the same data. The global seed counts, as a data set may use it."""
        return repr((self.config["data"], self.config["seed"], self.split))

    def check(self) -> None:
        """Refuse bad values of the top-level keys. Data sets and solvers check their own."""
        lam, depth, seed, model, logger = map(self.config.get, ("lam", "depth", "seed", "model", "logger"))
        require(is_number(lam) and lam > 0, f"lam={lam} must be a positive number")
        require_count("depth", depth)
        require_seed(seed)
        require_choice("split", self.split, tuple(SPLITS))
        require(self.model is None or self.model.is_file(), f"the model {model} does not exist")
        require(isinstance(logger, dict), "write logger=none to run without wandb")
        for key in self.config["logger"]:
            require(key in LOGGER_KEYS, f"unknown key logger.{key}")
        flat = flatten(self.config)
        mode_of(flat.get("logger.mode"))
        for key in ("train", "save_estimate", "overwrite", "logger.share_patient_data"):
            require(isinstance(flat.get(key, False), bool), f"{key}={flat.get(key)} must be true or false")


@dataclass(frozen=True)
class Launch:
    """What the jobs of one command have in common."""

    token: str
    """A random name for this launch, so that a requeued job can recognise its own files."""
    out: Path
    sweep: bool
    workers: int = 1
    """How many jobs share this machine."""
    modules: tuple[str, ...] = ()
    """What its jobs will import."""


@dataclass(frozen=True)
class Outcome:
    status: str
    """As in result.json."""
    error: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """On the split that the job traced, which is `split`."""
    refused: bool = False
    """It failed on its input, before any work."""
    skipped: bool = False
    """Its result was there already."""
    warnings: list[str] = field(default_factory=list)
    split: str = "test"


def typed_keys(overrides: list[str]) -> set[str]:
    """The keys that a command sets."""
    return {override.partition("=")[0].lstrip("+") for override in overrides}


def settings_of(config: dict[str, Any]) -> dict[str, Any]:
    """The flat config, without the `PLACEMENT` keys."""
    return flatten({key: value for key, value in config.items() if key not in PLACEMENT})


def deciding(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that must equal those of a stored job, of any release, to skip or resume that job."""
    return {key: value for key, value in comparable(settings).items() if key not in FREE_ON_RESUME}


def ending_of(error: BaseException) -> dict[str, Any]:
    """How an error ends a job. Its type is named only if its message was not written for users."""
    cause = " ".join(str(error).split())[:800]
    if not isinstance(error, InputError | DivergedError | OSError):
        cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
    status = "diverged" if isinstance(error, DivergedError) else "failed"
    return {"status": status, "error": cause, "bad_input": isinstance(error, InputError)}
