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
from exploration.distributed.placement import Placement, find_placement
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.curricula import CURRICULA
from mapper.errors import InputError
from tests.support.worlds import TINY, logged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and /proc")
ENDLESS = ("TRAIN.TOTAL_STEPS", 10**9)


@pytest.fixture(scope="module", autouse=True)
def _compiled(tiny_run, tmp_path_factory):
    """Once, here, or else every worker of the first jobs would compile the same kernels."""
    assert main(words(tmp_path_factory.mktemp("flat"))) == 0


def words(run, *more, config="explore_flat"):
    return ["train", config, "--out", str(run), *map(str, [*TINY, "WORKERS.TIMEOUT_S", 120, *more])]


def start(run, *more, config="explore_flat", fault=None, through=(), **variables):
    faulty = ["--import", Path(__file__).with_name("faults.py")] if fault else []
    command = [sys.executable, *through, "-m", "exploration", *words(run, *more, *faulty, config=config)]
    variables = {**os.environ, "FAULT": fault or "", **{name: str(value) for name, value in variables.items()}}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables)


def finish(process):
    said = process.communicate()[1]
    return process.returncode, said


def steps_of(run):
    return load_checkpoint(run).training["steps"]


def nobody_is_left(run):
    for _ in range(100):
        if not any(str(run) in (one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"])):
            return True
        time.sleep(0.1)
    return False


def fake_scontrol(folder):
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
    more = ["--workers", 2, "--import", tmp_path / "threads.py", "WORKERS.CHECK_PERIOD", 1]
    jobs = [start(run, *more, config=name) for name, run in runs.items()]
    for job, run in zip(jobs, runs.values()):
        status, said = finish(job)
        assert (status, said.count("has been trained")) == (0, 1), said
        assert [(entry["step"], entry.get("episodes")) for entry in logged(run)] == [(40, None), (80, 4)]
        assert all("updated every" in (run / f"logs/worker-{rank}.log").read_text() for rank in (0, 1))
    assert main(words(run, "TRAIN.TOTAL_STEPS", 120, config="occant_depth")) == 0
    assert [entry["step"] for entry in logged(run)] == [40, 80, 100, 120]
    assert [json.loads(path.read_text())["workers"] for path in sorted(run.glob("launches/*.json"))] == [2, 1]


def test_torchrun_restarts_a_job_whose_worker_was_killed_and_it_goes_on_from_its_checkpoint(tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    more = ["TRAIN.TOTAL_STEPS", 160, "TRAIN.CHECKPOINT_PERIOD", 1]
    status, said = finish(start(tmp_path, *more, fault="SIGKILL 1 25", through=[*torchrun, "--max-restarts=1"]))
    assert status == 0, said
    assert "at step 80" in said
    assert [entry["step"] for entry in logged(tmp_path)] == [40, 80, 120, 160]


def test_under_srun_a_warning_to_one_task_saves_and_requeues_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = {"SLURM_JOB_ID": 77, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NODELIST": "node[1-2]", "MASTER_PORT": port}
    job.update(PATH=fake_scontrol(tmp_path), GLOO_SOCKET_IFNAME="lo")
    tasks = [start(tmp_path / "run", *ENDLESS, fault="SIGUSR1 1 13", SLURM_PROCID=rank, **job) for rank in (0, 1)]
    assert [finish(task)[0] for task in tasks] == [138, 138]
    assert steps_of(tmp_path / "run") == 40 + 2 * 10 + 2 * 4  # the second round of one, and four steps of the other's
    assert (tmp_path / "asked").read_text().splitlines() == ["show hostnames node[1-2]"] * 2 + ["requeue 77"]


@pytest.mark.parametrize(("job", "task"), [(77, 3), (78, 0)], ids=["with the array's number", "with its own"])
def test_a_task_of_a_job_array_requeues_itself_alone(tmp_path, monkeypatch, job, task):
    slurm = {"SLURM_JOB_ID": job, "SLURM_ARRAY_JOB_ID": 77, "SLURM_ARRAY_TASK_ID": task}
    for name, value in {**slurm, "PATH": fake_scontrol(tmp_path)}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setitem(CURRICULA, "warned", lambda course, share_done: signal.raise_signal(signal.SIGUSR2))
    assert main(words(tmp_path / "run", "TRAIN.CURRICULUM", "warned")) == 128 + signal.SIGUSR2
    assert (tmp_path / "asked").read_text().splitlines() == [f"requeue 77_{task}"]


@pytest.mark.parametrize(("name", "status", "workers"), [("SIGTERM-launcher", 143, 2), ("SIGINT", 130, 1)])
def test_a_signal_saves_every_step_taken_and_does_not_requeue(tmp_path, name, status, workers):
    run, slurm = tmp_path / "run", {"SLURM_JOB_ID": 77, "PATH": fake_scontrol(tmp_path)}
    outcome, said = finish(start(run, "--workers", workers, *ENDLESS, fault=f"{name} 0 25", **slurm))
    assert (outcome, "Traceback" in said) == (status, False), said
    assert steps_of(run) == logged(run)[-1]["step"] >= 50 * workers - 10
    assert not (tmp_path / "asked").exists()
    assert nobody_is_left(run)


def test_a_kill_during_a_save_loses_only_the_steps_since_the_last_checkpoint(tmp_path):
    more = ["TRAIN.TOTAL_STEPS", 160, "TRAIN.CHECKPOINT_PERIOD", 1]
    status, said = finish(start(tmp_path, "--workers", 2, *more, fault="SIGKILL-saving 0 4"))
    assert (status, said.splitlines()[-1][:30]) == (137, "Worker 0 was killed by SIGKILL")
    assert (steps_of(tmp_path), logged(tmp_path)[-1]["step"]) == (80, 120)
    assert [path.stat().st_size for path in tmp_path.rglob(".latest.pt.partial")] == [1000]
    assert main(words(tmp_path, *more)) == 0
    assert [entry["step"] for entry in logged(tmp_path)] == [40, 80, 100, 120, 140, 160]
    assert [path.name for path in tmp_path.glob("checkpoints/.*")] == [".explore-written"]


def test_a_failure_shows_its_cause_and_leaves_no_process(tmp_path):
    outcome, said = finish(start(tmp_path, "--workers", 2, *ENDLESS, "TRAIN.DOUBLE_BUFFER", True, fault="raise 1 15"))
    assert (outcome, said.rstrip().endswith("ValueError: The wheels fell off.")) == (1, True)
    assert "The wheels fell off." in (tmp_path / "logs/worker-1.log").read_text()
    assert nobody_is_left(tmp_path)


def test_a_killed_launcher_leaves_no_process(tmp_path):
    assert finish(start(tmp_path, "--workers", 2, *ENDLESS, fault="SIGKILL-launcher 1 15"))[0] == -9
    assert nobody_is_left(tmp_path)


@pytest.mark.parametrize(("first", "status", "said"), [(3, 3, "Worker 1 did not answer"), (138, 138, "has requeued")])
def test_the_launcher_names_a_worker_that_hangs_but_waits_for_one_that_is_stopping(
    tmp_path, monkeypatch, capsys, first, status, said
):
    worker = tmp_path / "python"
    worker.write_text(f'#!/bin/sh\n[ $RANK = 0 ] && exit {first}\nsleep 2\ntouch "{tmp_path}/has requeued"\nexit 138')
    worker.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(worker))
    monkeypatch.setattr(launcher, "_GRACE_SECONDS", 0.0)
    assert launcher.launch([], 2) == status
    assert said in capsys.readouterr().err + str(list(tmp_path.iterdir()))


def test_a_signal_ends_a_worker_that_waits_for_others_to_join(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    worker = start(tmp_path, RANK=0, WORLD_SIZE=2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    while not any(one.laddr.port == port for one in psutil.Process(worker.pid).net_connections()):
        time.sleep(0.1)
    worker.terminate()
    assert worker.wait(timeout=60) == 143  # and not after WORKERS.TIMEOUT_S


def test_a_mistake_that_every_worker_meets_is_told_once(tmp_path):
    status, said = finish(start(tmp_path / "run", "--workers", 2, "ENV.SCENES", tmp_path / "nowhere"))
    assert (status, said.splitlines()) == (2, [f"{tmp_path / 'nowhere'}: no such scene file or folder."])


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_JOB_ID": 5, "SLURM_NTASKS": 4}, None),  # a batch script, without srun
        ({"RANK": 0, "WORLD_SIZE": 1}, Placement()),
        (
            {
                "SLURM_STEP_NUM_TASKS": 4,
                "SLURM_PROCID": 3,
                "SLURM_LOCALID": 1,
                "SLURM_JOB_ID": 5,
                "SLURM_STEP_ID": 2,
                "SLURM_JOB_NODELIST": "a,b",
            },
            Placement(3, 4, 1, "a", 10_322),
        ),
        (
            {
                "SLURM_STEP_NUM_TASKS": 2,
                "RANK": 5,
                "LOCAL_RANK": 1,
                "WORLD_SIZE": 8,
                "MASTER_ADDR": "a",
                "MASTER_PORT": 9,
            },
            Placement(5, 8, 1, "a", 9),
        ),
    ],
)
def test_torchruns_variables_come_before_sruns(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
    assert find_placement() == expected


def test_half_a_set_of_variables_is_refused_by_the_missing_name(monkeypatch):
    monkeypatch.setattr(os, "environ", {"RANK": "1", "WORLD_SIZE": "2"})
    with pytest.raises(InputError, match="does not set MASTER_ADDR"):
        find_placement()


@pytest.mark.cuda
@pytest.mark.parametrize("gpus", [[0, 0], [0, 1]])
def test_workers_train_on_gpus_of_their_own_or_on_a_shared_one(tmp_path, gpus):
    if torch.cuda.device_count() <= max(gpus):
        pytest.skip("needs two CUDA devices")
    status, said = finish(start(tmp_path, "--workers", 2, "DEVICE", "cuda", "WORKERS.GPUS", gpus))
    assert status == 0, said
    assert f"by {'nccl' if max(gpus) else 'gloo'}" in said
