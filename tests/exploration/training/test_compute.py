"""Devices, precision, the compiler and the profiler."""

import copy
import functools
import json

import numpy as np
import pytest
import torch

from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.distributed.placement import Placement
from exploration.distributed.signals import Interrupted
from exploration.distributed.workers import Workers
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.builders.agent import build_agent_and_learners, worker_device
from exploration.training.run import open_run, train
from mapper.errors import InputError
from policies.local import LocalNetwork
from policies.networks.recurrent import Recurrent
from tests.support.pretend_gpu import GPU, PretendGpu
from tests.support.worlds import TINY

#: Each run is a config's name, followed by overrides.
RUNS = [
    ("occant_rgbd", "ENV.NOISE", "rough", "MAPPER.POSE", "learned"),
    ("occant_depth",),
    ("ans_depth", "LOCAL.TRAINING", "ppo", "COMPUTE.ACT_ON_CPU", True),
    ("pointnav_ddppo", "FLAT.SENSORS", "[depth, rgb]", "FLAT.RECURRENCE", "lstm", "FLAT.LAYERS", 2),
    ("explore_flat", "FLAT.FROZEN_ENCODER", True),
]


def flat(*overrides):
    return load_config("explore_flat", [*TINY, *overrides])


def has_finite_weights(run):
    networks = open_agent(str(run), ["DEVICE", "cpu"])[1].networks.values()
    return all(weights.isfinite().all() for network in networks for weights in network.parameters())


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr("exploration.training.builders.agent.pick_device", lambda name: GPU)
    monkeypatch.setattr("exploration.builders.agents.pick_device", torch.device)
    with PretendGpu() as gpu:
        yield gpu


@pytest.mark.parametrize("words", RUNS, ids=lambda words: words[0])
def test_no_tensor_is_left_on_the_wrong_device_in_training_or_on_resuming(tmp_path, pretend_gpu, words):
    for steps in (40, 80):
        train(load_config(words[0], [*TINY, *words[1:], "TRAIN.TOTAL_STEPS", steps]), tmp_path)
    assert pretend_gpu.convolutions["gpu"] > 0


def test_the_pretend_gpu_catches_a_tensor_that_was_left_behind(tmp_path, pretend_gpu, monkeypatch):
    forward = Recurrent.forward
    monkeypatch.setattr(Recurrent, "forward", lambda self, x, memory, starts: forward(self, x, memory, starts.cpu()))
    with pytest.raises(RuntimeError, match="same device"):
        train(flat(), tmp_path)


def test_a_gpu_is_waited_for_once_for_a_batch_of_actions(pretend_gpu):
    network = LocalNetwork(8, 8).to(GPU)
    inputs = {name: np.ones((3, *shape), dtype) for name, (shape, dtype) in network.input_spec.items()}
    pretend_gpu.waits = 0
    network.choose(np.arange(3), inputs)
    assert pretend_gpu.waits == 1


def test_more_gradient_steps_do_not_mean_more_waits_for_a_gpu(tmp_path, pretend_gpu):
    def waits(steps):
        pretend_gpu.waits = 0
        keys = ["MAPPER.BATCHES", steps, "GLOBAL.PPO.EPOCHS", steps, "LOCAL.POLICY", "follower"]
        same_goals = ["GLOBAL.ADAM.LR", 1e-9, "MAPPER.ADAM.LR", 1e-9]
        train(load_config("occant_depth", [*TINY, *keys, *same_goals]), tmp_path / str(steps))
        return pretend_gpu.waits

    assert waits(4) == waits(1) > 0


@pytest.mark.parametrize("signalled", [False, True])
def test_on_a_gpu_a_gradient_that_is_not_finite_ends_the_update_with_an_error(pretend_gpu, signalled):
    network = torch.nn.Linear(1, 1).to(GPU)
    optimiser = Optimiser("global", network, AdamSettings(), None)

    def update():
        with optimiser.updating(0):
            optimiser.step(network(optimiser.to_tensor(np.float32([np.nan]))).sum())
            if signalled:
                raise Interrupted(15)

    with pytest.raises(InputError, match="global learner's gradient"):
        update()


@pytest.mark.parametrize("on_cpu", [False, True])
def test_acting_can_stay_on_the_cpu_while_updates_run_on_the_gpu(tmp_path, pretend_gpu, on_cpu):
    with open_run(flat("COMPUTE.ACT_ON_CPU", on_cpu), tmp_path) as trainer:
        pretend_gpu.convolutions.update(gpu=0, cpu=0)
        trainer.run_round()
    in_acting = 2 * 10  # Two layers, and ten steps.
    in_updating = 2 * 2 * 2  # Two layers, and two epochs of two minibatches.
    if on_cpu:
        assert pretend_gpu.convolutions == {"gpu": in_updating, "cpu": in_acting}
    else:
        assert pretend_gpu.convolutions == {"gpu": in_updating + in_acting, "cpu": 0}


@pytest.mark.parametrize(
    ("gpus", "device", "expected"), [([], "auto", [0, 1, 0]), ([1, 1, 0], "cuda", [1, 1, 0]), ([], "cuda:1", [1, 1, 1])]
)
def test_each_worker_takes_the_next_gpu_unless_told_otherwise(monkeypatch, gpus, device, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    config = flat("DEVICE", device, "WORKERS.GPUS", gpus)
    assert [worker_device(config, rank).index for rank in range(3)] == expected
    with pytest.raises(InputError, match="this machine has 2 GPUs"):
        build_agent_and_learners(flat("DEVICE", device, "WORKERS.GPUS", [2]), Workers(Placement()))


@pytest.mark.parametrize("on", [False, True])
def test_switches_hold_during_a_run_and_are_put_back(tmp_path, on):
    def switches():
        return (
            torch.backends.cuda.matmul.allow_tf32,
            torch.backends.cudnn.allow_tf32,
            torch.are_deterministic_algorithms_enabled(),
        )

    before = switches()
    with open_run(flat("COMPUTE.TF32", on, "COMPUTE.DETERMINISTIC", on), tmp_path):
        assert switches() == (on, on, on)
    assert switches() == before


def test_compiled_layers_are_used_and_saved_under_their_plain_names(tmp_path, monkeypatch):
    graphs = []

    def recording_backend(graph, example_inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=recording_backend))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match="there is no no-such-compiler"):
        train(flat("COMPUTE.COMPILE", True), tmp_path)
    monkeypatch.setenv("CXX", "sh")
    train(flat("COMPUTE.COMPILE", True), tmp_path)
    assert any("conv2d" in graph.code for graph in graphs)
    assert list(open_agent(str(tmp_path))[1].networks) == ["flat"]


def test_a_trace_holds_the_named_stages_of_the_rounds_asked_for(tmp_path):
    train(flat("COMPUTE.PROFILE_ROUNDS", 2), tmp_path)
    names = [event["name"] for event in json.loads((tmp_path / "logs/trace-0.json").read_text())["traceEvents"]]
    assert (names.count("flat_update"), names.count("environment")) == (2, 20)


@pytest.mark.cuda
@pytest.mark.parametrize("switch", ["COMPUTE.TF32", "COMPUTE.MIXED_PRECISION", "COMPUTE.DETERMINISTIC"])
@pytest.mark.parametrize("words", RUNS, ids=lambda words: words[0])
def test_a_run_trained_and_resumed_on_cuda_opens_on_the_cpu(tmp_path, words, switch):
    for steps in (40, 80):
        train(
            load_config(words[0], [*TINY, *words[1:], "DEVICE", "cuda", switch, True, "TRAIN.TOTAL_STEPS", steps]),
            tmp_path,
        )
    assert has_finite_weights(tmp_path)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.cuda), "cpu"])
@pytest.mark.parametrize(
    "words",
    [
        ("pointnav_aux",),
        ("gym_pendulum", "FLAT.ACTIONS.DISTRIBUTION", "beta", "FLAT.VALUE_BINS", 9),
    ],
    ids=lambda words: words[0],
)
def test_auxiliary_tasks_and_continuous_actions_train_in_mixed_precision(tmp_path, words, device):
    train(load_config(words[0], [*TINY, *words[1:], "DEVICE", device, "COMPUTE.MIXED_PRECISION", True]), tmp_path)
    assert has_finite_weights(tmp_path)


@pytest.mark.cuda
def test_compiled_layers_train_on_cuda(tmp_path):
    train(flat("DEVICE", "cuda", "COMPUTE.COMPILE", True), tmp_path)
    assert has_finite_weights(tmp_path)


def trained_weights(run, words, *overrides):
    train(load_config(words[0], [*TINY, *words[1:], *overrides]), run)
    return load_checkpoint(run).weights


@pytest.mark.parametrize("words", [("mapper_only",), ("pointnav_ddppo",)], ids=lambda words: words[0])
def test_stores_on_the_gpu_change_no_weight_and_send_it_less(tmp_path, pretend_gpu, monkeypatch, words):
    sent_bytes = []
    from_numpy = torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent_bytes.append(array.nbytes) or from_numpy(array))
    many_passes = ["MAPPER.BATCHES", 12, "FLAT.PPO.EPOCHS", 4]
    on_host = trained_weights(tmp_path / "host", words, *many_passes)
    sent_from_host = sum(sent_bytes)
    sent_bytes.clear()
    on_device = trained_weights(tmp_path / "device", words, *many_passes, "COMPUTE.STORE_ON_DEVICE", True)
    torch.testing.assert_close(on_device, on_host, rtol=0, atol=0)
    assert sum(sent_bytes) < 0.8 * sent_from_host


@pytest.mark.cuda
@pytest.mark.parametrize("words", [*RUNS, ("pointnav_aux",), ("gym_pendulum",)], ids=lambda words: words[0])
def test_graphs_and_stores_on_the_gpu_train_the_same_weights(tmp_path, words):
    # With a large epsilon, Adam does not blow up the rounding errors of gradients that are nearly zero.
    smooth = [word for part in ("MAPPER", "GLOBAL", "LOCAL", "FLAT") for word in (f"{part}.ADAM.EPS", 1e-3)]
    keys = ["DEVICE", "cuda", "COMPUTE.DETERMINISTIC", True, *smooth]
    plain = trained_weights(tmp_path / "plain", words, *keys)
    switches = ["COMPUTE.CUDA_GRAPHS", True, "COMPUTE.STORE_ON_DEVICE", True]
    torch.testing.assert_close(trained_weights(tmp_path / "fast", words, *keys, *switches), plain, rtol=0, atol=1e-3)


@pytest.mark.cuda
def test_a_graph_acts_as_the_network_does_for_any_batch_and_after_its_weights_change():
    torch.manual_seed(0)
    plain = LocalNetwork(8, 8).cuda()
    graphed = copy.deepcopy(plain)
    graphed.act_by_cuda_graph()
    forward_calls = []
    graphed.register_forward_hook(lambda *_: forward_calls.append(None))
    rng = np.random.default_rng(0)
    for num_rows in (4, 3, 1, 7, 4, 5):
        inputs = {
            name: rng.uniform(0, 3, (num_rows, *shape)).astype(dtype)
            for name, (shape, dtype) in plain.input_spec.items()
        }
        memory = rng.normal(size=(num_rows, 8)).astype(np.float32)
        forward_calls.clear()
        found, expected = (network.choose(np.arange(num_rows), inputs, memory) for network in (graphed, plain))
        for field in ("values", "memory_after", "all_log_probabilities"):
            assert getattr(found, field) == pytest.approx(getattr(expected, field), abs=2e-3)
        for network in (graphed, plain):
            network.critic.bias.data += 1
    assert not forward_calls
