"""One job, from its config to its files."""

import io
import logging
import pickle
import sys
from functools import partial
from typing import Any

import pytorch_lightning
import torch

from proxlab.bench import folder
from proxlab.bench.child import Link, redirect_output
from proxlab.bench.job import machine
from proxlab.bench.job.build import build, build_pair, prepare
from proxlab.bench.job.checkpoints import SECONDS, seconds_trained
from proxlab.bench.job.evaluate import SAMPLES, Evaluation
from proxlab.bench.job.fit import Fit, check_trainer
from proxlab.bench.job.identity import identity
from proxlab.bench.job.scores import Optimum
from proxlab.bench.job.writer import Writer
from proxlab.bench.spec import Job, ending_of
from proxlab.data.base import ProblemData
from proxlab.errors import DivergedError, require
from proxlab.problems.tv import Regression
from proxlab.solvers import saved

log = logging.getLogger(__name__)


def execute(link: Link, job: Job, workers: int, share: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", stream=sys.stderr, force=True)
    logging.getLogger("proxlab").setLevel(logging.INFO)
    logging.getLogger("proxlab").addHandler(_Warnings(link))
    machine.share_cores(workers)
    run = Run(link, job, share)
    try:
        run.prepare()
        if run.claim():
            run.train()
            run.test()
        ending = {"status": "done", "error": None}
    except Exception as error:
        ending = ending_of(error)
        logging.exception(ending["status"])
    link.tell(
        "report", ending | {"files": run.writer.written, "peak_memory": machine.peak_memory(run.device)}
    )


class Run:
    def __init__(self, link: Link, job: Job, share: bool) -> None:
        self.link = link
        self.job = job
        self.config = job.config
        self.share = share
        self.writer = Writer(job.folder)
        self.device = torch.device("cpu")
        self.seconds = {"train": 0.0, "solve": 0.0}

    def prepare(self) -> None:
        """Everything that can be refused. It writes nothing."""
        self.link.tell("classify", getattr(prepare("data", self.config["data"]).func, "private", True))
        self.job.check()
        self.device = machine.choose_device(self.config["trainer"])
        check_trainer(self.config["trainer"])
        self._seed()
        data, self.solver = build_pair(self.job)
        self.probes = {name: prepare(f"probes.{name}", node) for name, node in self.config["probes"].items()}
        self.link.progress("loading", 0)
        self.data, self.fingerprint = self._load(data)
        require(len(self.data.splits.test), "the test split is empty")
        self._seed()
        self.solver.setup(self.data.splits.val.problem)
        will_train = self.job.learned and self.config["train"]
        if self.job.model:
            saved.restore(self.solver, self.job.model, self.data.splits.val.problem, will_train=will_train)
        self.fit = None
        if will_train:
            training = build("solver.training", self.config["solver"]["training"], solver=self.solver)
            self.fit = Fit(self.job, training, self.data, self.device, self.link)

    def claim(self) -> bool:
        self.link.tell("classify", self.data.private)
        if not self.link.ask("claim", identity(self.job, self.fingerprint)):
            return False
        redirect_output(self.job.folder / folder.LOG)
        log.info("Running %s", " ".join(self.job.overrides))
        test = self.data.splits.test
        self._report(data={"fingerprint": self.fingerprint, "n_test": len(test)})
        self._report(environment=machine.environment(self.device))
        for name, table in self.data.tables().items():
            self.writer.table(f"tables/{name}.csv", table)
        self.best = self._certify(test.problem) if isinstance(test.problem, Regression) else None
        machine.reset_peak_memory()
        return True

    def train(self) -> None:
        val, model = self.data.splits.val, self.job.folder / folder.MODEL
        if self.fit and (seconds := seconds_trained(model)) is not None:
            log.info("Training had finished: going on from %s", model.name)
            saved.restore(self.solver, model, val.problem)
            self.seconds["train"] = seconds
        elif self.fit:
            self.seconds["train"] = self.fit()
        self._seed()
        self.link.progress("tuning", 0)
        self.solver.to(self.device).eval()
        on_device = val.to(self.device)
        tuned = self.solver.tune(on_device.problem, on_device.truth)
        parameters = sum(weights.numel() for weights in self.solver.rungs()[-1].parameters())
        self._report(
            tuned={k: float(v) for k, v in tuned.items()}, parameters=parameters, seconds=self.seconds
        )
        lightning = {
            "pytorch-lightning_version": pytorch_lightning.__version__,
            SECONDS: self.seconds["train"],
        }
        self.writer.checkpoint(folder.MODEL, saved.checkpoint_of(self.solver, val.problem) | lightning)

    def test(self) -> None:
        test, keep = self.data.splits.test.to(self.device), self.config["save_estimate"]
        result = Evaluation(test, self.best, learned=self.job.learned, keep_estimate=keep)
        result.run(self.solver, partial(self.link.progress, "solving"))
        self.writer.table(folder.CURVE, *result.curves)
        if result.diverged:
            raise DivergedError(result.diverged)
        self.seconds["solve"] = float(result.curves[-1]["seconds"][-1])
        self._report(metrics=result.metrics, seconds=self.seconds)
        self._write_estimates(result)
        self.solver.cpu()
        for name, probe in self.probes.items():
            self.writer.table(f"tables/{name}.csv", probe(self.solver, self.data))

    def _load(self, data: ProblemData) -> tuple[ProblemData, str]:
        """The data, loaded, and their fingerprint: from the worker's last job if it had the same."""
        if shared := self.link.ask("fetch", "data"):
            # Bytes that a sibling process has just sent down the pipe, never a file.
            return torch.load(io.BytesIO(shared), weights_only=False)
        self._seed()
        _ = data.splits
        loaded = data, data.fingerprint()
        if self.share:
            try:
                torch.save(loaded, buffer := io.BytesIO())
                self.link.tell("share", "data", buffer.getvalue())
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                log.info("Each job loads these data for itself: %s", error)
        return loaded

    def _certify(self, problem: Regression) -> Optimum:
        key = f"optimum of {self.fingerprint}"
        if shared := self.link.ask("fetch", key):
            best = Optimum(*map(torch.from_numpy, shared))
        else:
            self.link.progress("certifying", 0)
            best = Optimum.of(problem[:])
            log.info("Certified the optima of the test split")
            self.link.tell("share", key, [values.numpy() for values in vars(best).values()])
        if uncertified := int((~best.certified).sum()):
            log.warning("%d of %d optima are not certified: see gap_floor", uncertified, len(problem))
        self._report(gap_floor=float(best.floor.mean()), certified=not uncertified)
        return best

    def _write_estimates(self, result: Evaluation) -> None:
        first, estimate = self.data.splits.test[:SAMPLES], result.estimate
        samples = {"x": first.problem.x, "estimate": estimate[:SAMPLES]}
        samples["fitted"] = first.problem.operator(estimate[:SAMPLES].to(first.problem.x))
        self.writer.arrays(
            folder.SAMPLES, samples if first.truth is None else samples | {"truth": first.truth}
        )
        if result.scores and not self.best:
            self.writer.table("tables/images.csv", result.scores)
        if self.config["save_estimate"]:
            self.writer.array(folder.ESTIMATE, estimate)

    def _seed(self) -> None:
        """Before each stage, so that no stage depends on whether an earlier one was reused."""
        pytorch_lightning.seed_everything(self.config["seed"], verbose=False)

    def _report(self, **findings: Any) -> None:
        self.link.tell("report", findings)


class _Warnings(logging.Handler):
    """What proxlab warns of reaches the terminal as well as the log."""

    def __init__(self, link: Link) -> None:
        super().__init__(logging.WARNING)
        self.link = link

    def emit(self, record: logging.LogRecord) -> None:
        self.link.tell("warn", record.getMessage())
