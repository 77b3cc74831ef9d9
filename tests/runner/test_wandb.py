"""wandb, checked by reading back its own offline files, and against a stand-in server on loopback."""

import gzip
import json
import os
import struct
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

from proxlab.result_file import HIGHER_IS_BETTER
from proxlab.runner.spec import Job
from proxlab.runner.tracking import payload
from proxlab.runner.tracking.upload import unsynced
from proxlab.settings import flatten

BLOCK, HEADER = 32768, 7
WANDB = "logger=wandb"
PICTURES = ["data=pictures", "solver=halving"]


def records(path):
    """A .wandb file is a LevelDB log: blocks of chunks, each with a checksum, a length and a kind."""
    content, at, chunks = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        _, length, kind = struct.unpack_from("<IHB", content, at)
        chunks += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        at += -at % BLOCK if -at % BLOCK < HEADER else 0
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(chunks)
            chunks = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@dataclass
class Logged:
    folder: Path
    run: object = None
    exit_code: int | None = None
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    axes: dict = field(default_factory=dict)

    def __post_init__(self):
        [self.file] = Path(self.folder).glob("wandb/offline-run-*/*.wandb")
        for record in records(self.file):
            match record.WhichOneof("record_type"):
                case "run":
                    self.run = record.run
                case "exit":
                    self.exit_code = record.exit.exit_code
                case "history":
                    self.history.append(values(record.history.item))
                case "summary":
                    self.summary |= values(record.summary.update)
                case "metric":
                    self.axes[record.metric.glob_name or record.metric.name] = record.metric.step_metric
        self.config = values(self.run.config.update)

    def column(self, name):
        return [row[name] for row in self.history if name in row]


def test_each_job_is_one_run_of_the_sweeps_group_with_its_own_exit_state(lab):
    lab("-m", WANDB, "solver.fault=null,blow_up,kill,raise", "out=my sweep", code=1)
    runs = {run.config["solver.fault"]: run for run in map(Logged, Path("my sweep").iterdir())}
    assert {fault: (run.exit_code, run.summary["status"]) for fault, run in runs.items()} == {
        None: (0, "done"),
        "blow_up": (1, "diverged"),
        "kill": (1, "failed"),
        "raise": (1, "failed"),
    }
    assert {run.run.run_group for run in runs.values()} == {"my sweep"}
    assert len({run.run.run_id for run in runs.values()}) == 4
    good = runs[None]
    curve = lab.table(good.folder / "curve.csv")
    assert good.config.items() >= {"solver": "shrink", "lam": 0.1, "solver.depth": 4}.items()
    assert good.column("by_depth/gap") == good.column("by_seconds/gap") == curve["gap"]
    assert good.summary["validation/gap"] == lab.result(good.folder)["validation"]["gap"]
    assert good.column("by_depth/depth") == curve["step"]
    assert good.column("by_seconds/seconds") == curve["seconds"]
    assert good.axes["by_depth/*"] == "by_depth/depth" and good.axes["by_seconds/*"] == "by_seconds/seconds"


def test_a_grown_network_logs_its_rungs_and_a_long_curve_is_thinned(lab):
    lab(WANDB, "data=simulated", "solver=lpgd_taut", "depth=2", "solver.training.evaluations=5")
    assert Logged("run").column("by_depth/gap") == [lab.curve()["gap"][row] for row in (0, 2)]
    lab(WANDB, "depth=5000", "out=long")
    depths = Logged("long").column("by_depth/depth")
    assert depths[:3] == [1, 2, 3] and depths[-1] == len(lab.curve("long")["step"]) == 5000
    assert len(depths) <= 120


def test_a_resumed_job_is_still_one_run_with_its_whole_history(lab, monkeypatch):
    lab(WANDB, "solver=learned_shrink", "out=unbroken")
    monkeypatch.setenv("TOY_KILL", "epoch 2")
    lab(WANDB, "solver=learned_shrink", code=1)
    first = Logged("run")
    monkeypatch.delenv("TOY_KILL")
    lab(WANDB, "solver=learned_shrink")
    second = Logged("run")
    assert (first.exit_code, second.exit_code, first.run.run_id) == (1, 0, second.run.run_id)
    assert second.column("train/loss") == Logged("unbroken").column("train/loss")
    assert second.column("train/step") == list(range(16))


def test_images_show_the_truth_beside_the_estimate(lab):
    lab(WANDB, PICTURES)
    pictures = list(Logged("run").file.parent.glob("files/media/images/*.png"))
    assert pictures and {np.array(Image.open(path)).shape for path in pictures} == {(8, 16)}


def test_patient_data_send_aggregate_metrics_alone_unless_the_user_opts_in(lab):
    patients = ["-m", WANDB, "data=patients", "solver=halving", "data.subject=7654321"]
    lab(patients, "out=Doe 7654321")
    [run] = map(Logged, Path("Doe 7654321").iterdir())
    assert run.column("by_depth/psnr") == lab.curve(run.folder)["psnr"]
    assert (run.config["data"], run.config["solver"]) == ("patients", "halving")
    assert "Jane Doe" in (run.folder / "run.log").read_text()
    assert not [path for path in run.file.parent.glob("files/**/*") if path.is_file()]
    for secret in ("7654321", "Doe", lab.home.name):
        assert secret.encode() not in run.file.read_bytes()

    lab(patients, "logger.share_patient_data=true")
    [run] = map(Logged, Path("run").iterdir())
    assert run.config["data.subject"] == 7654321 and list(run.file.parent.glob("files/media/images/*"))


def test_a_job_whose_data_did_not_load_is_private(lab):
    Path("Doe").mkdir()
    Path("Doe/7654321.png").write_text("no picture")
    lab("-m", WANDB, "data=images", "solver=pgd", "data.path=Doe/7654321.png,Doe/gone", "lam=0.1,-1", code=1)
    runs = list(map(Logged, Path("run").iterdir()))
    assert len(runs) == 4 and not any(b"Doe" in run.file.read_bytes() for run in runs)


def test_a_read_only_home_changes_nothing_that_the_user_sees(lab):
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "WANDB_CONFIG_DIR"], "/proc/home")
    process = lab.start(WANDB, PICTURES, env=os.environ | nowhere)
    assert process.communicate()[1] == "" and process.returncode == 0
    assert list(Logged("run").file.parent.glob("files/media/images/*.png"))


def test_a_volume_is_shown_by_its_middle_slice(tmp_path):
    volumes = np.stack([np.zeros((4, 4)), np.eye(4), np.ones((4, 4))])[None]
    np.savez(tmp_path / "samples.npz", truth=volumes, estimate=volumes)
    [(pixels, _)] = payload.pictures(tmp_path, volumes=True)
    assert pixels.tolist() == (255 * np.tile(np.eye(4), 2)).tolist()


def test_the_dashboard_shows_every_score_and_names_only_what_runs_log(lab):
    from proxlab.runner.tracking.dashboard import workspace

    few = ["data.n_val=1", "data.n_test=1"]
    lab(WANDB, "data=simulated", "solver=lpgd_taut", "depth=1", "solver.training.evaluations=3", "out=tv")
    lab(WANDB, "data=htc", "data.arc=1", few, "solver=fbp", "out=discs")
    briefly = ["depth=2", "solver.training.epochs=1", "solver.training.steps=1"]
    lab(WANDB, "data=inpainting", "data.size=12", few, "solver=ffpn", briefly, "out=trained")
    runs = list(map(Logged, ("tv", "discs", "trained")))
    logged = {name.partition(".")[0] for run in runs for row in run.history for name in row}

    view = workspace("someone", "proxlab")
    panels = [panel for section in view.sections for panel in section.panels]
    shown = {name for panel in panels for name in getattr(panel, "media_keys", None) or [panel.x, *panel.y]}
    assert shown <= logged
    assert shown >= {f"by_depth/{score}" for score in HIGHER_IS_BETTER.keys() - {"objective"}}
    assert all({key.name for key in view.runset_settings.groupby} <= run.config.keys() for run in runs)


@pytest.mark.parametrize("private", [False, True])
def test_the_dashboard_pools_seeds_and_depths_but_no_other_settings(tmp_path, private):
    def group(seed=0, depth=3, layers="plain", start="pinv", path="Doe"):
        solver = {"layers": layers, "start": start}
        config = {"seed": seed, "depth": depth, "solver": solver, "data": {"path": path}}
        overrides = [f"{key}={value}" for key, value in flatten(config).items()]
        job = Job("", config | {"split": "test", "logger": {}}, {"solver": "lista"}, overrides)
        return repr([payload.describe(job, tmp_path, private)["config"].get(key) for key in payload.GROUPING])

    assert group() == group(seed=1, depth=5)
    assert len({group(), group(layers="adaptive"), group(start="zero")}) == 3
    assert ("Doe" in group(start="Doe")) == (group() != group(path="Roe")) == (not private)


class StandIn(BaseHTTPRequestHandler):
    """Answers enough of wandb's protocol to take runs and views, and keeps every body."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        text = (gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body).decode(errors="replace")
        self.server.heard.append(text)
        name = json.loads(text).get("variables", {}).get("name") if "upsert" in text else None
        project = {"id": "1", "name": "proxlab", "entity": {"id": "1", "name": "someone"}}
        answers = {
            "upsertBucket": {"bucket": {"id": "1", "name": name, "project": project}, "inserted": True},
            "upsertView": {"view": {"id": "1", "name": name}, "inserted": True},
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
            "viewer": {"id": "1", "entity": "someone", "username": "someone", "flags": "{}"},
            "model(": None,
        }
        data = {key.strip("("): answer for key, answer in answers.items() if key in text}
        reply = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(lab, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        yield server
        server.shutdown()


def upload(*words):
    command = [sys.executable, "-c", "from proxlab.cli.wandb import main; main()", *words]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=180)


def test_sync_uploads_each_offline_run_once_and_nothing_private(lab, server):
    lab("-m", WANDB, "data=patients", "solver=halving", "depth=1,2", "out=Doe, 7654321")
    assert not server.heard
    foreign = Path("Doe, 7654321/another program/wandb/offline-run-1-abc")
    foreign.mkdir(parents=True)
    (foreign / "run-abc.wandb").touch()
    (foreign.parents[1] / "result.json").write_text("{}")
    assert "Uploaded 2 runs" in upload("sync", "Doe, 7654321").stdout
    heard = "".join(server.heard)
    assert "by_depth/psnr" in heard and "7654321" not in heard and lab.home.name not in heard
    assert "Uploaded 0 runs" in upload("sync", "Doe, 7654321").stdout


def test_dashboard_saves_the_workspace(server):
    ended = upload("dashboard", "proxlab", "someone")
    assert "/someone/proxlab?nw=" in ended.stdout, ended.stderr
    assert any("upsertView" in body and "by_seconds/gap" in body for body in server.heard)


def test_an_online_run_reaches_the_server_and_is_synced_only_if_it_was_cut_off(lab, server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    assert "add logger.mode=online" in lab.refuses(WANDB) and not server.heard
    process = lab.start(WANDB, "logger.mode=online")
    assert process.communicate()[1] == "" and process.returncode == 0
    assert any("by_depth/gap" in body for body in server.heard)
    server.heard.clear()
    assert "Uploaded 0 runs" in upload("sync", "run").stdout and not server.heard

    gate = lab.hold_at("epoch 2")
    process = lab.start(WANDB, "logger.mode=online", "solver=learned_shrink", "out=cut")
    lab.until(lambda: "epoch 2" in lab.journal())
    assert len(unsynced(Path("cut"))) == 1
    gate.unlink()
    assert process.wait() == 0 and not unsynced(Path("cut"))


def streamed(server, name):
    """The values of `name` in the history that has reached the server."""
    bodies = [json.loads(body) for body in list(server.heard) if "wandb-history.jsonl" in body]
    lines = [
        line
        for body in bodies
        for line in body.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
    ]
    return [row[name] for row in map(json.loads, lines) if name in row]


def test_an_online_job_shows_its_curves_while_it_runs_and_repeats_no_point(lab, server, monkeypatch):
    job = [WANDB, "solver=learned_shrink", "+probes.weights._target_=toys.weights"]
    monkeypatch.setenv("TOY_KILL", "epoch 1")
    lab(job, code=1)  # offline
    monkeypatch.delenv("TOY_KILL")
    gate = lab.hold_at("probe")
    process = lab.start(job, "logger.mode=online")
    lab.until(lambda: len(streamed(server, "train/loss")) == 16 and streamed(server, "by_depth/gap"))
    assert not Path("run/result.json").exists()
    gate.unlink()
    assert process.wait() == 0
    assert lab.start(job, "logger.mode=online", "save_estimate=true").wait() == 0
    assert streamed(server, "train/step") == list(range(16))
    assert streamed(server, "by_depth/gap") == lab.curve()["gap"]


@pytest.mark.parametrize(
    ("variable", "words", "runs"),
    [
        ("disabled", [], 0),
        ("disabled", ["logger.mode=online"], 0),
        ("dryrun", ["logger.mode=online"], 1),
        ("online", ["logger.mode=offline"], 1),
        ("", [], 1),
    ],
)
def test_of_wandb_mode_and_logger_mode_the_one_that_sends_less_holds(
    lab, server, monkeypatch, variable, words, runs
):
    monkeypatch.setenv("WANDB_MODE", variable)
    warnings = lab(WANDB, words).err
    assert ("overrides logger.mode=online" in warnings) == ("logger.mode=online" in words)
    assert len(list(Path("run").glob("wandb/*run-*"))) == runs and not server.heard
    assert "API key" not in warnings and "failed" not in warnings


def test_a_wandb_mode_that_cannot_be_honoured_is_refused(lab, server, monkeypatch):
    lab(WANDB)
    monkeypatch.setenv("WANDB_MODE", "shared")
    assert "WANDB_MODE=shared is not one of" in lab.refuses(WANDB, "out=other")
    lab("out=other")
    monkeypatch.setenv("WANDB_MODE", "offline")
    [line] = upload("sync", "run").stderr.splitlines()
    assert "WANDB_MODE=offline" in line and not server.heard


@pytest.mark.parametrize(("key", "cause"), [(None, "no API key"), ("0" * 40, "does not answer")])
def test_without_a_key_or_a_network_nothing_prompts_hangs_or_is_lost(lab, monkeypatch, key, cause):
    if key:
        monkeypatch.setenv("WANDB_API_KEY", key)
    process = lab.start(WANDB, "logger.mode=online")
    assert cause in process.communicate()[1] and process.returncode == 0
    assert Logged("run").column("by_depth/gap") == lab.curve()["gap"]
    ended = upload("sync", "run")
    assert ended.returncode == 2 and cause in ended.stderr.splitlines()[-1]
