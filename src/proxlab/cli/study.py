"""hydra/sweeper=optuna: small sweeps on validation data, each chosen from the scores of those before it."""

import math
import shlex
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from proxlab.cli.command import Command
from proxlab.cli.grid import MAX_JOBS, Grid, key_of
from proxlab.cli.plan import of_the_job, plan_trials
from proxlab.errors import InputError, require
from proxlab.files import atomic, check_destination, plain, write_json
from proxlab.result_file import TRIALS
from proxlab.runner.folder import CONFIG, RESULT, differences, read_json, read_record
from proxlab.runner.lock import LockedError, take_lock
from proxlab.runner.spec import Job, Launch, Outcome
from proxlab.runner.sweep.goal import Goal
from proxlab.runner.sweep.launch import Sweep
from proxlab.runner.sweep.space import axis_of

BEST, LOCK = "optimization_results.yaml", ".study.lock"
UNUSED = {
    "storage": "a study is kept in out=, and resumes from there",
    "study_name": "a study is named by its out=",
    "search_space": "write KEY=interval(A,B), or use hydra.sweeper.params",
    "custom_search_space": "write KEY=interval(A,B), or use hydra.sweeper.params",
}
"""Options of Hydra's plugin, and what takes their place."""


class Study:
    """`examples`, `launch` and `hydra` are what `plan` gives. The first example is a typical trial."""

    def __init__(
        self, command: Command, grid: Grid, examples: list[Job], launch: Launch, hydra: DictConfig
    ) -> None:
        options = hydra.sweeper
        for key, instead in UNUSED.items():
            require(options[key] is None, f"hydra.sweeper.{key} has no effect: {instead}")
        for key in ("n_trials", "n_jobs"):
            require(1 <= options[key] <= MAX_JOBS, f"hydra.sweeper.{key} must be from 1 to {MAX_JOBS:,}")
        self.command = command
        self.launch = launch
        self.hydra = hydra
        self.grid = grid
        self.typical = examples[0]
        self.searched = {
            axis.key_or_group: str(axis.input_line).partition("=")[2]
            for axis in self.grid.axes
            if axis.is_sweep_override()
        }
        require(
            len(examples) > 1,
            "Optuna has nothing to search: give a key a range, as in 'lam=interval(0.01,1)'",
        )
        # The plugin's default is an enum, and the user's own choice is text.
        direction = None if hasattr(options.direction, "name") else options.direction
        lam_varies = len({job.settings.get("data.lam") for job in examples}) > 1
        self.goal = Goal(options.get("metric"), direction, lam_varies)

        from proxlab.runner.sweep.search import Search  # only a study may pay for importing Optuna

        self.search = Search(list(map(axis_of, self.grid.axes)), options.sampler, self.typical.config["seed"])
        self.ended: dict[Path, tuple[Job, Outcome]] = {}
        """By folder: trials that draw the same values are one job."""
        self.stopped = False

    @property
    def jobs(self) -> list[Job]:
        return [job for job, _ in self.ended.values()]

    def run(self) -> list[Outcome]:
        try:
            lock = take_lock(self.launch.out / LOCK, self.launch.token)
        except LockedError as error:
            raise InputError(f"{self.launch.out} {error}") from None
        with lock:
            earlier = self._earlier_trials()
            total = max(self.hydra.sweeper.n_trials, len(earlier))
            at_once = max(self.hydra.sweeper.n_jobs, self.hydra.launcher.get("n_jobs", 1))
            # Earlier trials run again as any sweep's jobs do: those that finished are checked and skipped.
            if earlier:
                self._run_batch([self.search.ask(known) for known in earlier], total)
            while (left := total - len(self.search.trials)) and not self.stopped:
                self._run_batch([self.search.ask() for _ in range(min(at_once, left))], total)
            if best := self._best():
                self._save_best(*best)
        return [outcome for _, outcome in self.ended.values()]

    def verdict(self) -> str | None:
        """The best trial, and the command that scores it on the test split. None if no trial has a score."""
        if not (best := self._best()):
            return None
        job, outcome = best
        score = f"{self.goal.metric} {outcome.metrics[str(self.goal.metric)]:.4g}"
        return (
            f"Best of {len(self.search.trials)} trials: {job.label}, with {score} on the validation split\n"
            f"To score it on the test split:\n  {shlex.join(self._test_command(job))}"
        )

    def _test_command(self, job: Job) -> list[str]:
        arguments = self.command.arguments
        flags = {"--config-path": arguments.config_path, "--config-dir": arguments.config_dir}
        settings = [text for text in of_the_job(job.overrides) if key_of(text) != "split"]
        if arguments.config_path or arguments.config_name or job.names["experiment"]:
            # Those files may hold the study itself, so the command starts from the trial's own config.
            flags["--config-name"], settings = str(job.folder / CONFIG), []
        given = [word for flag, value in flags.items() if value for word in (flag, value)]
        return ["proxlab", *given, *settings, "split=test"]

    def _run_batch(self, trials: list[list[str]], total: int) -> None:
        asked = len(self.search.trials)
        jobs = plan_trials(self.command, self.grid, trials, self.launch.out)
        drawn = [trial.params for trial in self.search.trials]
        write_json(self.launch.out / TRIALS, {"identity": self._identity(), "trials": drawn})
        if new := list({job.folder: job for job in jobs if job.folder not in self.ended}.values()):
            sweep = Sweep(new, self.launch, self.hydra, before=asked - len(new), after=total - asked)
            self.ended |= {job.folder: (job, outcome) for job, outcome in zip(new, sweep.run(), strict=True)}
            self.stopped = sweep.stopped
        for number, job in enumerate(jobs, asked - len(jobs)):
            self.search.tell(number, self.goal.loss(self.ended[job.folder][1]))

    def _identity(self) -> dict[str, Any]:
        return {"config": plain(self.typical.settings, str) | self.searched, "content": {}}

    def _earlier_trials(self) -> list[dict[str, Any]]:
        """The parameters that earlier launches of this study drew."""
        out, overwrite = self.launch.out, self.typical.config["overwrite"]
        match read_json(out / TRIALS):
            case {"identity": {"config": dict(), "content": dict()} as identity, "trials": list(trials)} if (
                all(isinstance(trial, dict) for trial in trials)
            ):
                changes = differences(identity, self._identity())
                if not (changes or overwrite):
                    return trials
                results = [read_json(folder / RESULT) for folder in out.glob("*/") if read_record(folder)]
                require(
                    overwrite or all(result.get("status") == "failed" for result in results),
                    f"{out} holds another study ({changes}): choose another out=, or add overwrite=true",
                )
                (out / BEST).unlink(missing_ok=True)
            case _:
                check_destination([out / TRIALS, out / BEST], overwrite=overwrite)
        return []

    def _best(self) -> tuple[Job, Outcome] | None:
        scored = [pair for pair in self.ended.values() if self.goal.loss(pair[1]) < math.inf]
        return min(scored, key=lambda pair: self.goal.loss(pair[1]), default=None)

    def _save_best(self, job: Job, outcome: Outcome) -> None:
        """In the file and the form that Hydra's plugin uses."""
        overrides = OverridesParser.create().parse_overrides(job.overrides)
        best = {
            "name": "optuna",
            "best_params": {
                own.key_or_group: own.value() for own in overrides if own.key_or_group in self.searched
            },
            "best_value": outcome.metrics[str(self.goal.metric)],
            "metric": self.goal.metric,
            "folder": job.folder.name,
        }
        with atomic(self.launch.out / BEST) as draft:
            draft.write_text(yaml.safe_dump(plain(best, str), sort_keys=False), "utf-8")
