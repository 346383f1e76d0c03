"""`explore train` in real processes: launchers, signals and failures."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from exploration.cli import main
from exploration.distributed import launcher
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.curricula import CURRICULA
from tests.support.worlds import TINY, logged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and /proc")
ENDLESS = ("TRAIN.TOTAL_STEPS", 10**9)


@pytest.fixture(scope="module", autouse=True)
def _compiled(tiny_run, tmp_path_factory):
    """Compile the kernels once, here, or else every worker of the first jobs would compile the same ones."""
    assert main(train_command(tmp_path_factory.mktemp("flat"))) == 0


def train_command(run, *arguments, config="explore_flat"):
    return ["train", config, "--out", str(run), *map(str, [*TINY, "WORKERS.TIMEOUT_S", 120, *arguments])]


def start(run, *arguments, config="explore_flat", fault=None, launcher_arguments=(), **variables):
    """Start `explore train` in a new process, with these environment variables. faults.py explains `fault`."""
    fault_arguments = ["--import", Path(__file__).with_name("faults.py")] if fault else []
    command = [
        sys.executable,
        *launcher_arguments,
        "-m",
        "exploration",
        *train_command(run, *arguments, *fault_arguments, config=config),
    ]
    variables = {**os.environ, "FAULT": fault or "", **{name: str(value) for name, value in variables.items()}}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables)


def finish(process):
    """Wait for a process, and return its exit status and what it wrote to stderr."""
    stderr = process.communicate()[1]
    return process.returncode, stderr


def saved_steps(run):
    return load_checkpoint(run).training["steps"]


def no_process_is_left(run):
    for _ in range(100):
        if not any(str(run) in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])):
            return True
        time.sleep(0.1)
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fake_scontrol(folder):
    """Write an `scontrol` that appends its arguments to FOLDER/asked, and return a PATH that finds it."""
    script = folder / "scontrol"
    script.write_text(f'#!/bin/sh\necho "$@" >> "{folder}/asked"\necho 127.0.0.1\necho another\n')
    script.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_two_jobs_of_two_workers_share_a_host_and_one_goes_on_with_a_single_worker(tmp_path):
    runs = {name: tmp_path / name for name in ("explore_flat", "occant_depth")}
    (tmp_path / "threads.py").write_text(  # a thread of the process group that outlives a run can abort the exit
        "import atexit, glob, os\n"
        "names = lambda: [open(file).read() for file in glob.glob('/proc/self/task/*/comm')]\n"
        "atexit.register(lambda: any('gloo' in name for name in names()) and os._exit(9))"
    )
    arguments = ["--workers", 2, "--import", tmp_path / "threads.py", "WORKERS.CHECK_PERIOD", 1]
    jobs = [start(run, *arguments, config=name) for name, run in runs.items()]
    for job, run in zip(jobs, runs.values()):
        status, stderr = finish(job)
        assert (status, stderr.count("has been trained")) == (0, 1), stderr
        assert [(entry["step"], entry.get("episodes")) for entry in logged(run)] == [(40, None), (80, 4)]
        assert all("updated every" in (run / f"logs/worker-{rank}.log").read_text() for rank in (0, 1))
    assert main(train_command(run, "TRAIN.TOTAL_STEPS", 120, config="occant_depth")) == 0
    assert [entry["step"] for entry in logged(run)] == [40, 80, 100, 120]
    assert [json.loads(path.read_text())["workers"] for path in sorted(run.glob("launches/*.json"))] == [2, 1]


def test_torchrun_restarts_a_job_whose_worker_was_killed_and_it_goes_on_from_its_checkpoint(tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    arguments = ["TRAIN.TOTAL_STEPS", 160, "TRAIN.CHECKPOINT_PERIOD", 1]
    status, stderr = finish(
        start(tmp_path, *arguments, fault="SIGKILL 1 25", launcher_arguments=[*torchrun, "--max-restarts=1"])
    )
    assert status == 0, stderr
    assert "at step 80" in stderr
    assert [entry["step"] for entry in logged(tmp_path)] == [40, 80, 120, 160]


def test_under_srun_a_warning_to_one_task_saves_and_requeues_once(tmp_path):
    port = free_port()
    job = {"SLURM_JOB_ID": 77, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NODELIST": "node[1-2]", "MASTER_PORT": port}
    job.update(PATH=fake_scontrol(tmp_path), GLOO_SOCKET_IFNAME="lo")
    tasks = [start(tmp_path / "run", *ENDLESS, fault="SIGUSR1 1 13", SLURM_PROCID=rank, **job) for rank in (0, 1)]
    assert [finish(task)[0] for task in tasks] == [138, 138]
    assert (
        saved_steps(tmp_path / "run") == 40 + 2 * 10 + 2 * 4
    )  # the second round of one, and four steps of the other's
    assert (tmp_path / "asked").read_text().splitlines() == ["show hostnames node[1-2]"] * 2 + ["requeue 77"]


@pytest.mark.parametrize(("job", "task"), [(77, 3), (78, 0)], ids=["with the array's number", "with its own"])
def test_a_task_of_a_job_array_requeues_itself_alone(tmp_path, monkeypatch, job, task):
    slurm = {"SLURM_JOB_ID": job, "SLURM_ARRAY_JOB_ID": 77, "SLURM_ARRAY_TASK_ID": task}
    for name, value in {**slurm, "PATH": fake_scontrol(tmp_path)}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setitem(CURRICULA, "warned", lambda course, share_done: signal.raise_signal(signal.SIGUSR2))
    assert main(train_command(tmp_path / "run", "TRAIN.CURRICULUM", "warned")) == 128 + signal.SIGUSR2
    assert (tmp_path / "asked").read_text().splitlines() == [f"requeue 77_{task}"]


@pytest.mark.parametrize(("name", "status", "workers"), [("SIGTERM-launcher", 143, 2), ("SIGINT", 130, 1)])
def test_a_signal_saves_every_step_taken_and_does_not_requeue(tmp_path, name, status, workers):
    run = tmp_path / "run"
    slurm = {"SLURM_JOB_ID": 77, "PATH": fake_scontrol(tmp_path)}
    outcome, stderr = finish(start(run, "--workers", workers, *ENDLESS, fault=f"{name} 0 25", **slurm))
    assert outcome == status, stderr
    assert "Traceback" not in stderr
    assert saved_steps(run) == logged(run)[-1]["step"] >= 50 * workers - 10
    assert not (tmp_path / "asked").exists()
    assert no_process_is_left(run)


def test_a_kill_during_a_save_loses_only_the_steps_since_the_last_checkpoint(tmp_path):
    arguments = ["TRAIN.TOTAL_STEPS", 160, "TRAIN.CHECKPOINT_PERIOD", 1]
    status, stderr = finish(start(tmp_path, "--workers", 2, *arguments, fault="SIGKILL-saving 0 4"))
    assert status == 128 + signal.SIGKILL
    assert stderr.splitlines()[-1].startswith("Worker 0 was killed by SIGKILL")
    assert (saved_steps(tmp_path), logged(tmp_path)[-1]["step"]) == (80, 120)
    assert [path.stat().st_size for path in tmp_path.rglob(".latest.pt.partial")] == [1000]
    assert main(train_command(tmp_path, *arguments)) == 0
    assert [entry["step"] for entry in logged(tmp_path)] == [40, 80, 100, 120, 140, 160]
    assert [path.name for path in tmp_path.glob("checkpoints/.*")] == [".explore-written"]


def test_a_failure_shows_its_cause_and_leaves_no_process(tmp_path):
    outcome, stderr = finish(start(tmp_path, "--workers", 2, *ENDLESS, "TRAIN.DOUBLE_BUFFER", True, fault="raise 1 15"))
    assert outcome == 1
    assert stderr.rstrip().endswith("ValueError: The wheels fell off.")
    assert "The wheels fell off." in (tmp_path / "logs/worker-1.log").read_text()
    assert no_process_is_left(tmp_path)


def test_a_killed_launcher_leaves_no_process(tmp_path):
    assert finish(start(tmp_path, "--workers", 2, *ENDLESS, fault="SIGKILL-launcher 1 15"))[0] == -9
    assert no_process_is_left(tmp_path)


@pytest.mark.parametrize(
    ("leader_status", "status", "evidence"), [(3, 3, "Worker 1 did not answer"), (138, 138, "has requeued")]
)
def test_the_launcher_names_a_worker_that_hangs_but_waits_for_one_that_is_stopping(
    tmp_path, monkeypatch, capsys, leader_status, status, evidence
):
    worker = tmp_path / "python"
    worker.write_text(
        f'#!/bin/sh\n[ $RANK = 0 ] && exit {leader_status}\nsleep 2\ntouch "{tmp_path}/has requeued"\nexit 138'
    )
    worker.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(worker))
    monkeypatch.setattr(launcher, "_GRACE_SECONDS", 0.0)
    assert launcher.launch([], 2) == status
    assert evidence in capsys.readouterr().err + str(list(tmp_path.iterdir()))


def test_a_signal_ends_a_worker_that_waits_for_others_to_join(tmp_path):
    port = free_port()
    worker = start(tmp_path, RANK=0, WORLD_SIZE=2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    while not any(connection.laddr.port == port for connection in psutil.Process(worker.pid).net_connections()):
        time.sleep(0.1)
    worker.terminate()
    assert worker.wait(timeout=60) == 143  # and not after WORKERS.TIMEOUT_S


def test_a_mistake_that_every_worker_meets_is_told_once(tmp_path):
    status, stderr = finish(start(tmp_path / "run", "--workers", 2, "ENV.SCENES", tmp_path / "nowhere"))
    assert (status, stderr.splitlines()) == (2, [f"{tmp_path / 'nowhere'}: no such scene file or folder."])


@pytest.mark.cuda
@pytest.mark.parametrize("gpus", [[0, 0], [0, 1]])
def test_workers_train_on_gpus_of_their_own_or_on_a_shared_one(tmp_path, gpus):
    if torch.cuda.device_count() <= max(gpus):
        pytest.skip("needs two CUDA devices")
    status, stderr = finish(start(tmp_path, "--workers", 2, "DEVICE", "cuda", "WORKERS.GPUS", gpus))
    assert status == 0, stderr
    assert f"by {'nccl' if max(gpus) else 'gloo'}" in stderr
