"""Running out of memory gives one message. Nothing here takes much: limits are pretended, or requests are absurd."""

import pickle
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest
import torch

from exploration.builders.image_memory import image_bytes
from exploration.builders.stored import find_agent
from exploration.cli import main
from exploration.evaluation import processes
from exploration.rollout.loop import Rollout
from exploration.runtime import memory
from mapper.errors import InputError
from tests.support.evaluating import AGENTS, evaluate
from tests.support.worlds import TINY

EXABYTE = 1 << 60
EVAL = ["eval", "frontier", "--scenes", "generated:val:1", "--steps", "2"]
TRAIN = ["train", "explore_flat", *map(str, TINY)]


def gpu_is_full():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nSee the documentation.")


FAILURES = {
    "numpy": lambda: np.empty(EXABYTE, np.uint8),
    "torch": lambda: torch.empty(EXABYTE, dtype=torch.uint8),
    "opencv": lambda: cv2.resize(np.zeros((1, 1), np.uint8), (1 << 30, 1 << 30)),
    "cuda": gpu_is_full,
}


@pytest.mark.parametrize("command", [[*EVAL, "--episodes", "48"], TRAIN], ids=["eval", "train"])
def test_images_that_cannot_fit_are_refused_before_the_start(tmp_path, monkeypatch, capsys, command):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=8e9, available=2e9))
    monkeypatch.setattr(Rollout, "__init__", lambda *_: pytest.fail("It has started."))
    keys = ["ENV.NUM_ENVS", "16", "CAMERA.WIDTH", "4096", "CAMERA.HEIGHT", "4096"]
    assert main([*command, *keys, "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert "4096 × 4096 images for 16 robots" in message
    assert "2.0 GB are available. Lower ENV.NUM_ENVS" in message
    assert not (tmp_path / "out").exists()


def test_the_foreseen_memory_is_a_close_lower_bound_of_the_measured(tmp_path):
    words = ["--scenes", "generated:val:1", "--episodes", 8, "--steps", 2]
    keys = ["ENV.NUM_ENVS", 4, "EVAL.VIEWS", 0]
    camera = ["CAMERA.WIDTH", 1024, "CAMERA.HEIGHT", 1024]
    evaluate(tmp_path / "warm-up", *words, *keys)
    tracemalloc.start()
    try:
        evaluate(tmp_path / "measured", *words, *keys, *camera)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.5 * peak < image_bytes(find_agent("frontier", camera).config, 4) <= peak


@pytest.mark.parametrize(
    ("line", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("9:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_the_limit_of_a_job_or_a_container_counts(tmp_path, monkeypatch, line, limit_file):
    limit = tmp_path / limit_file
    (limit.parent / "step").mkdir(parents=True)
    limit.write_text("1000000\n")
    (limit.parent / "step" / limit.name).write_text("max\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{line}\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    assert memory.available_bytes() == 1_000_000


@pytest.mark.parametrize("library", FAILURES)
@pytest.mark.parametrize("command", [EVAL, TRAIN], ids=["eval", "train"])
def test_a_failed_allocation_gives_one_message_with_the_keys_to_lower(tmp_path, monkeypatch, capsys, command, library):
    monkeypatch.setattr(Rollout, "start", lambda _: FAILURES[library]())
    assert main([*command, "--out", str(tmp_path)]) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith("Out of GPU memory" if library == "cuda" else "Out of memory")
    assert "Lower ENV.NUM_ENVS" in message


def test_a_worker_explains_a_failed_allocation_in_the_users_class(monkeypatch):
    job = processes.Job(find_agent(f"{AGENTS}:Spinner"), {})

    def run_users_class(config, agent, *_):
        agent._call(FAILURES["numpy"])

    monkeypatch.setattr(processes, "run_from", run_users_class)
    with pytest.raises(InputError) as caught:
        processes._work(pickle.dumps(job), 1)
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith("Out of memory (Unable to allocate")
