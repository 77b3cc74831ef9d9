"""Job arrays on a real one-node Slurm, which this file starts on loopback and stops."""

import getpass
import ipaddress
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.slurm

SLURM = ["-m", "solver=learned_shrink", "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1"]
CONF = """\
ClusterName=proxlab
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=10
MaxArraySize=3
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr={address} CPUs=2
PartitionName=normal Nodes={host} Default=YES PriorityTier=1
PartitionName=urgent Nodes={host} PriorityTier=2
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
        assert shutil.which("slurmd") and shutil.which("munged"), "apt-get install slurm-wlm munge"
        # Slurm listens on the address of the host's name.
        address = socket.gethostbyname(socket.gethostname())
        assert ipaddress.ip_address(address).is_loopback, "the host's name must resolve to loopback"
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        host, ports = socket.gethostname().partition(".")[0], [free_port(), free_port()]
        conf = CONF.format(host=host, address=address, ports=ports, user=getpass.getuser(), home=home)
        (home / "slurm.conf").write_text(conf)
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            return daemon

        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists)
        daemons = start("slurmctld", "-D"), start("slurmd", "-D")
        wait_for(lambda: ask("sinfo", "-h", "-p", "normal", "-o", "%t") == ["idle"])
        for daemon in daemons:
            listening = [c for c in psutil.Process(daemon.pid).net_connections() if c.status == "LISTEN"]
            assert {connection.laddr.ip for connection in listening} == {address}
        yield
        ask("scancel", "--me")
        wait_for(lambda: not ask("squeue", "-h"))


def running():
    return ask("squeue", "-h", "-t", "R", "-o", "%i")


def requeue(job):
    ask("scontrol", "requeue", job)


def preempt(job):
    ask("sbatch", "-p", "urgent", "-c", "2", "-o", "/dev/null", "--wrap", "true")


def warn_of_the_time_limit(job):
    ask("scancel", "--signal=USR2", job)


@pytest.mark.parametrize("disturb", [requeue, preempt, warn_of_the_time_limit])
def test_a_job_that_goes_back_in_the_queue_ends_where_an_unbroken_one_does(lab, disturb):
    lab("solver=learned_shrink", "out=unbroken")
    lab.forget()
    gate = lab.hold_at("epoch 2")
    process = lab.start(SLURM, "overwrite=true", "out=a b, é")
    lab.until(lambda: "epoch 2" in lab.journal())
    disturb(*running())
    lab.until(lambda: lab.journal().count("epoch 2") == 2)
    gate.unlink()
    assert "1 done" in process.communicate()[0] and process.returncode == 0
    assert lab.journal().count("epoch 0") == 1
    [name] = lab.results("a b, é")
    assert lab.curve(f"a b, é/{name}") == lab.curve("unbroken")


def test_an_array_outlives_a_lost_job_and_one_command_finishes_it(lab):
    gate = lab.hold_at("epoch 2")
    sweep = [*SLURM, "seed=0,1", "logger=wandb"]
    process = lab.start(sweep)
    lab.until(lambda: lab.journal().count("epoch 2") == 2)
    first, second = sorted(running())
    assert (first[-2:], second) == ("_0", first[:-1] + "1")
    ask("scancel", "--signal=KILL", "--full", first)
    lab.until(lambda: running() == [second])
    gate.unlink()
    assert "1 of 2 jobs did not finish" in process.communicate()[1] and process.returncode == 1
    lost, done = (result for _, result in sorted(lab.results().items()))
    assert lost["error"] and (done["status"], done["environment"]["threads"]) == ("done", 1)
    assert "1 done, 1 done (skipped)" in lab(sweep).out


def test_ctrl_c_cancels_the_array(lab):
    lab.hold_at("epoch 2")
    process = lab.start(SLURM, "seed=0,1,2")
    lab.until(lambda: lab.journal().count("epoch 2") == 2)
    os.killpg(process.pid, signal.SIGINT)
    assert "3 interrupted" in process.communicate()[0] and process.returncode == 130
    assert not ask("squeue", "-h")


@pytest.mark.parametrize("launcher", ["submitit_slurm", "slurm hydra.launcher.submitit_folder=logs/a/%A/%j"])
def test_a_sweep_larger_than_an_array_ends_wherever_the_logs_go(lab, launcher):
    words = f"-m depth=1,2,3,4 hydra.launcher.cpus_per_task=1 hydra/launcher={launcher}".split()
    assert "4 done" in lab(words).out


def test_what_sbatch_refuses_ends_the_command(lab):
    process = lab.start(SLURM, "hydra.launcher.partition=nowhere")
    line = process.communicate()[1].splitlines()[-1]
    assert (
        line.startswith("proxlab: error: Slurm refused")
        and "nvalid partition" in line
        and process.returncode == 2
    )
