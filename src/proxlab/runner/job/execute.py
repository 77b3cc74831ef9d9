"""One job, from its config to its files."""

import logging
import os
import random
import sys
from functools import partial
from typing import Any

import numpy as np
import torch

from proxlab.data.base import Split
from proxlab.errors import DivergedError, require
from proxlab.problems.tv import Regression
from proxlab.result_file import SPLITS
from proxlab.runner import folder
from proxlab.runner.job import machine, reuse
from proxlab.runner.job.build import build, build_pair, check_trainer, prepare
from proxlab.runner.job.evaluate import SAMPLES, Evaluation
from proxlab.runner.job.identity import identity
from proxlab.runner.job.layers import keeps_plain_layers
from proxlab.runner.job.live import LiveCurve
from proxlab.runner.job.scores import Optimum
from proxlab.runner.job.trained import SECONDS, seconds_trained
from proxlab.runner.job.writer import Writer
from proxlab.runner.link import Link, redirect_output
from proxlab.runner.spec import Job, ending_of
from proxlab.solvers import saved

TRAINING = "training"
"""The key in model.ckpt for how training ended, which a resumed job reports again."""

log = logging.getLogger(__name__)


def execute(link: Link, job: Job, workers: int, share_data: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", stream=sys.stderr, force=True)
    logging.getLogger("proxlab").setLevel(logging.INFO)
    logging.getLogger("proxlab").addHandler(_Warnings(link))
    machine.share_cores(workers)
    run = Execution(link, job, share_data)
    try:
        run.prepare()
        if run.claim():
            run.train()
            run.tune()
            run.test()
            run.validate()
        ending: dict[str, Any] = {"status": "done", "error": None}
    except Exception as error:
        ending = ending_of(error)
        logging.exception(ending["status"])
    run.report(**ending, files=run.writer.written, peak_memory=machine.peak_memory(run.device))


class Execution:
    """The stages of a job, in order. Each reports what it finds at once, in case a later one dies."""

    def __init__(self, link: Link, job: Job, share_data: bool) -> None:
        self.link = link
        self.job = job
        self.config = job.config
        self.share_data = share_data
        self.writer = Writer(job.folder)
        self.device = torch.device("cpu")
        self.seconds = {"train": 0.0, "solve": 0.0}
        self.training: dict[str, int] = {}

    def prepare(self) -> None:
        """Load the data and build the solver. Bad input is refused here, before anything is written."""
        self.job.check()
        self.device = machine.choose_device(self.config["trainer"])
        check_trainer(self.config["trainer"])
        model = saved.read(self.job.model) if self.job.model else {}
        if keeps_plain_layers(self.job, model):
            self._leave_layers_out()
        self._seed()
        data, self.solver = build_pair(self.job)
        data.reads_test = self.job.split == "test"
        self.probes = {name: prepare(f"probes.{name}", node) for name, node in self.config["probes"].items()}
        self._seed()
        self.data, self.fingerprint = reuse.load(self.link, data, self.share_data)
        self.link.tell("classify", self.data.private)
        require(len(self.data.splits.test), f"the {SPLITS[self.job.split]} split is empty")
        self._seed()
        will_train = self.job.learned and self.config["train"]
        if self.job.model:
            saved.set_up_from(self.solver, model, self.job.model, self.data.splits.val.problem, will_train)
        else:
            self.solver.setup(self.data.splits.val.problem)
        self.fit = None
        if will_train:
            from proxlab.runner.job.fit import Fitting  # only a job that trains may wait for Lightning

            training = build("solver.training", self.config["solver"]["training"], solver=self.solver)
            self.fit = Fitting(self.job, training, self.data, self.device, self.link)

    def claim(self) -> bool:
        """Take the folder and begin, unless it holds this job's result already."""
        test = self.data.splits.test
        if not self.link.ask("claim", identity(self.job, self.fingerprint, test.problem)):
            return False
        redirect_output(self.job.folder / folder.LOG)
        log.info("Running %s", " ".join(self.job.overrides))
        self.report(data={"fingerprint": self.fingerprint, "n_test": len(test)})
        self.report(environment=machine.environment(self.device))
        for name, table in self.data.tables().items():
            self.writer.table(f"tables/{name}.csv", table)
        self.best = self._certify(test, self.job.split)
        if self.best:
            self.report(gap_floor=float(self.best.floor.mean()), certified=bool(self.best.certified.all()))
        machine.reset_peak_memory()
        return True

    def train(self) -> None:
        if not self.fit:
            return
        model = self.job.folder / folder.MODEL
        if (seconds := seconds_trained(model)) is None:
            seconds = self.fit()
            self.training = self.fit.outcome
        else:
            log.info("Training had finished: going on from %s", model.name)
            saved.restore(self.solver, model, self.data.splits.val.problem)
            self.training = saved.read(model).get(TRAINING, {})
        self.seconds["train"] = seconds
        self.report(training=self.training)

    def tune(self) -> None:
        """Let the solver choose its settings on validation data, and save it."""
        self._seed()
        self.link.progress("tuning", 0)
        val = self.data.splits.val.to(self.device)
        chosen = self.solver.to(self.device).eval().tune(val.problem, val.truth)
        if not len(val) and (untuned := [name for name in self.solver.tunable if name not in chosen]):
            log.warning("There are no validation data on which to tune solver.%s", ", solver.".join(untuned))
        parameters = sum(weights.numel() for weights in self.solver.rungs()[-1].parameters())
        tuned = {name: float(value) for name, value in chosen.items()}
        self.report(tuned=tuned, parameters=parameters, seconds=self.seconds)
        checkpoint = saved.checkpoint_of(self.solver, val.problem)
        checkpoint["pytorch-lightning_version"] = machine.installation()["versions"]["pytorch-lightning"]
        checkpoint[SECONDS] = self.seconds["train"]
        checkpoint[TRAINING] = self.training
        self.writer.checkpoint(folder.MODEL, checkpoint)

    def test(self) -> None:
        """Trace the test split. With `split=val`, the data give the validation split in its place."""
        test, keep = self.data.splits.test.to(self.device), self.config["save_estimate"]
        result = Evaluation(test, self.best, learned=self.job.learned, keep_estimate=keep)
        watched = self.link.ask("is_online")
        live = LiveCurve(partial(self.link.tell, "plot"), len(self.solver.rungs())) if watched else None
        result.run(self.solver, partial(self.link.progress, "solving"), live)
        self.report(environment=machine.environment(self.device, result.on_cpu))
        self.writer.table(folder.CURVE, *result.curves)
        if result.diverged:
            raise DivergedError(result.diverged)
        self.seconds["solve"] = float(result.curves[-1]["seconds"][-1])
        self.report(**{"metrics" if self.data.reads_test else "validation": result.metrics})
        self.report(seconds=self.seconds)
        self._write_estimates(result)
        self.solver.cpu()
        for name, probe in self.probes.items():
            self.writer.table(f"tables/{name}.csv", probe(self.solver, self.data))

    def validate(self) -> None:
        """Score the validation split, unless it was traced. Divergence here leaves the test scores valid."""
        val = self.data.splits.val
        if not self.data.reads_test or not len(val):
            return
        self._seed()
        result = Evaluation(val.to(self.device), self._certify(val, "val"), end_only=True)
        result.run(self.solver.to(self.device), partial(self.link.progress, "validating"))
        if result.diverged:
            log.warning("No validation scores, as the solver diverged on that split: %s", result.diverged)
        else:
            self.report(validation=result.metrics)

    def _leave_layers_out(self) -> None:
        """The job is then the one that 0.1.0 would run, in its identity and its recorded config too."""
        del self.config["solver"]["layers"]
        self.link.tell("leave_out", "solver", "layers")

    def _certify(self, split: Split, name: str) -> Optimum | None:
        if not isinstance(split.problem, Regression):
            return None
        best = reuse.certify(self.link, split.problem, SPLITS[name], self.fingerprint)
        if uncertified := int((~best.certified).sum()):
            log.warning(
                "%d of %d optima are not certified on the %s split", uncertified, len(split), SPLITS[name]
            )
        return best

    def _write_estimates(self, result: Evaluation) -> None:
        first, estimate = self.data.splits.test[:SAMPLES], result.estimate
        samples = {"x": first.problem.x, "estimate": first.problem.for_user(estimate[:SAMPLES])}
        samples["fitted"] = first.problem.operator(estimate[:SAMPLES].to(first.problem.x))
        if first.truth is not None:
            samples["truth"] = first.problem.for_user(first.truth)
        self.writer.arrays(folder.SAMPLES, samples)
        if result.scores and not self.best:
            self.writer.table("tables/images.csv", result.scores)
        if self.config["save_estimate"]:
            self.writer.array(folder.ESTIMATE, first.problem.for_user(estimate))

    def _seed(self) -> None:
        """Before each stage, so that no stage depends on whether an earlier one was reused."""
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(self.config["seed"])
        # As Lightning's `seed_everything` leaves them: its samplers and DDP's processes read these.
        os.environ |= {"PL_GLOBAL_SEED": str(self.config["seed"]), "PL_SEED_WORKERS": "0"}

    def report(self, **findings: Any) -> None:
        self.link.tell("report", findings)


class _Warnings(logging.Handler):
    """Passes proxlab's warnings to the supervisor, so that they reach the terminal as well as the log."""

    def __init__(self, link: Link) -> None:
        super().__init__(logging.WARNING)
        self.link = link

    def emit(self, record: logging.LogRecord) -> None:
        self.link.tell("warn", record.getMessage())
