"""Training on several workers. torchrun starts three real processes once, which run scenarios.py."""

import subprocess
import sys

import pytest
import torch

from exploration.distributed.workers import backend_for
from tests.support.ppo_updates import ROW_LENGTHS, concatenate_rollouts, ppo_update, random_rollouts
from tests.support.worlds import ROOT, logged


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    scenarios = ["--nproc-per-node=3", "-m", "tests.exploration.distributed.scenarios", str(folder)]
    subprocess.run([*torchrun, *scenarios], cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return [torch.load(folder / f"{rank}.pt") for rank in range(3)]


@pytest.mark.parametrize("case", ROW_LENGTHS)
def test_the_workers_together_make_the_update_that_one_makes_on_all_their_rollouts(results, case):
    batches = [random_rollouts(rank, lengths) for rank, lengths in enumerate(ROW_LENGTHS[case])]
    alone = ppo_update(concatenate_rollouts(batches))
    on_first_batch = ppo_update(batches[0])
    for worker in [*results, *(worker["over gloo"] for worker in results)]:
        torch.testing.assert_close(worker[case]["weights"], alone["weights"], rtol=0, atol=2e-6)
        assert worker[case]["scalars"] == pytest.approx(alone["scalars"], abs=1e-5)
    assert (alone["weights"]["actor.bias"] - on_first_batch["weights"]["actor.bias"]).abs().max() > 1e-3


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_workers_on_one_host_share_memory(results):
    assert [worker["backend"] for worker in results] == ["shared memory"] * 3


def test_a_worker_does_idle_work_until_the_last_one_comes(results):
    assert [worker["idle work"] for worker in results] == [[3, 3]] * 3


def test_a_target_divergence_a_short_rollout_and_a_late_worker_leave_the_weights_equal(results):
    assert 0 < results[0]["early stop"]["steps"] < 100
    for worker in results[1:]:
        torch.testing.assert_close(worker["early stop"], results[0]["early stop"], rtol=0, atol=0)


def test_the_first_weight_that_differs_is_named(results):
    assert {worker["difference"] for worker in results} == {"The weight part.1.weight differs between workers 0 and 2."}


@pytest.mark.parametrize("mode", ["flat", "hierarchical"])
def test_a_straggler_ends_every_round_after_a_quarter_and_steps_are_counted_as_taken(results, folder, mode):
    assert [worker[mode]["moves"] for worker in results] == [[24] * 4, [24] * 4, [6] * 4]
    entries = logged(folder / mode)
    assert [entry["step"] for entry in entries] == [54, 108, 162, 216]
    # Episodes take 17 steps: each of the four quick robots ends two in its 48, and the slow ones none in their 12.
    assert [entry.get("episodes", 0) for entry in entries] == [0, 4, 4, 0]


@pytest.mark.parametrize("mode", ["deterministic", "patient"])
def test_preemption_can_be_turned_off(results, mode):
    assert [worker[mode]["moves"] for worker in results] == [[24] * 3] * 3


def test_each_worker_has_its_own_scenes_and_seed(results):
    assert [worker["flat"]["scenes"] for worker in results] == [{(f"val/{rank}", rank << 32)} for rank in range(3)]


@pytest.mark.parametrize(
    ("gpus", "backend"), [("ab", "nccl"), ("aba", "gloo"), (["a", None], "gloo"), ([None], "gloo")]
)
def test_nccl_needs_a_gpu_for_each_worker(gpus, backend):
    assert backend_for(list(gpus)) == backend
