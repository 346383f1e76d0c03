"""The collective operations of a job's workers, through torch.distributed or, on one host, through shared memory.

Every worker must make the same calls in the same order, or the job hangs.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from exploration.distributed.launcher import WorkerLost
from exploration.distributed.placement import Placement
from exploration.distributed.shared_memory import IdleWork, SharedMemoryGroup, open_shared_memory
from exploration.distributed.signals import Interrupted, StopRequest
from mapper.errors import InputError

Value = TypeVar("Value")

# Two numbers travel at the end of the flattened gradients, so that they need no message of their own.
_NUM_SAMPLES_INDEX = -2
_STOP_FLAG_INDEX = -1


class Workers:
    """A job, as one of its workers sees it. By default that worker is the only one, and nothing is sent.

    A method raises `WorkerLost` if the other workers cannot be reached.

    Args:
        place: This worker's place in the job.
        store: The key-value store of torch.distributed that the workers share, or None without a process group.
        stop: Where this worker's signal handler records a stop signal.
        shared_memory: If the workers share memory, this carries all that is not on a GPU.

    Attributes:
        rank: This worker's number, from 0.
        size: The number of workers.
        backend: What carries the gradients: "shared memory", "gloo" or "nccl".
        device: The device on which this worker updates its networks.
    """

    def __init__(
        self,
        place: Placement | None = None,
        store: Any = None,
        stop: StopRequest | None = None,
        shared_memory: SharedMemoryGroup | None = None,
    ) -> None:
        self.place = place or Placement()
        self.stop = stop or StopRequest()
        self.rank = self.place.rank
        self.size = self.place.size
        self.backend = "gloo" if shared_memory is None else "shared memory"
        self.device = torch.device("cpu")
        self._store = store
        self._shared_memory = shared_memory
        self._gradient_group = None  # None stands for the default group, which uses gloo.
        self._round = 0

    @property
    def is_leader(self) -> bool:
        """Whether this is worker 0, which writes the run's files."""
        return self.rank == 0

    def all_sum(self, *numbers: float, idle_work: IdleWork | None = None) -> np.ndarray:
        """Return the sum over all workers of each of the numbers, as float64.

        Args:
            *numbers: This worker's numbers.
            idle_work: Is called again and again for as long as a worker is late, and it has something to do.
        """
        totals = np.array(numbers, np.float64)
        if self.size > 1:
            self._all_reduce(torch.from_numpy(totals), idle_work=idle_work)
        return totals

    def barrier(self) -> None:
        """Wait until all workers have come to this call."""
        self.all_sum(0)

    def all_gather(self, value: Value) -> list[Value]:
        """Return every worker's value, in the order of their ranks."""
        values = [value] * self.size
        if self.size > 1:
            with self._communicating():
                if self._shared_memory is not None:
                    return self._shared_memory.all_gather(value)
                dist.all_gather_object(values, value)
        return values

    def broadcast(self, value: Value) -> Value:
        """Return the leader's value. The other workers' values are ignored."""
        values = [value]
        if self.size > 1:
            with self._communicating():
                dist.broadcast_object_list(values)
        return values[0]

    def count_on_this_host(self) -> int:
        """Return how many workers run on the same host as this one, itself included."""
        host = socket.gethostname()
        return self.all_gather(host).count(host)

    def use_device(self, device: torch.device) -> None:
        """Make `device` this worker's device, and agree with the others on the backend that carries gradients."""
        gpu_identity = None
        if device.type == "cuda":
            torch.cuda.set_device(device)
            gpu_identity = f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"
        self.device = device
        gpus = self.all_gather(gpu_identity)
        if any(gpus):
            self.backend = backend_for(gpus)
        if self.backend == "nccl" and self._store is not None:
            self._gradient_group = dist.new_group(backend="nccl", timeout=self._store.timeout)

    def average_gradients(self, parameters: Sequence[Tensor], samples: int) -> None:
        """Replace each parameter's gradient by that of the mean loss over the samples of all workers.

        Args:
            parameters: The parameters, whose gradients are those of the mean loss over this worker's samples.
            samples: How many samples this worker had. It may be 0.

        Raises:
            Interrupted: On all workers, if any of them has had a stop signal.
        """
        is_stop_requested = self.stop.is_requested
        if self._store is not None:
            is_stop_requested = self._exchange_gradients(parameters, samples)
        if is_stop_requested:
            self.stop_if_requested()

    def stop_if_requested(self) -> None:
        """Raise `Interrupted` on all workers if any of them has had a stop signal."""
        (num_requests,) = self.all_sum(float(self.stop.is_requested))
        if num_requests:
            signal_numbers = self.all_gather(self.stop.signal_number)
            self.stop.signal_number = next(number for number in signal_numbers if number)
            raise Interrupted(self.stop.signal_number)

    def report_finished(self) -> None:
        """Tell the others, without waiting for them, that this worker has collected its steps for the round.

        Each round has a counter of its own, so that a late worker is not counted towards the next round.
        """
        if self.size > 1:
            with self._communicating():
                self._store.add(f"finished/{self._round}", 1)
                if self.is_leader:
                    self._store.delete_key(f"finished/{self._round - 1}")
        self._round += 1

    def finished_share(self) -> float:
        """Return the share of the workers that have finished the round which this one is still in."""
        if self.size == 1:
            return 0.0
        with self._communicating():
            num_finished = self._store.add(f"finished/{self._round}", 0)
        return num_finished / self.size

    def check_equal(self, networks: Mapping[str, nn.Module]) -> None:
        """Raise a RuntimeError that names the first weight which is not the same on all workers, if there is one."""
        if self.size == 1:
            return
        leader_digests, *other_digests = self.all_gather(_weight_digests(networks))
        for name, leader_digest in leader_digests.items():
            for rank, digests in enumerate(other_digests, start=1):
                if digests[name] != leader_digest:
                    raise RuntimeError(f"The weight {name} differs between workers 0 and {rank}.")

    def _exchange_gradients(self, parameters: Sequence[Tensor], samples: int) -> bool:
        """Average the gradients in a single all-reduce, and return whether any worker has had a stop signal."""
        gradients = [_flat_gradient(parameter) for parameter in parameters]
        # Multiplying by `samples` turns each mean into a sum, and the 1 into the number of samples.
        trailer = torch.tensor([1.0, 0.0], device=gradients[0].device)
        message = torch.cat([*gradients, trailer]).mul_(samples)
        message[_STOP_FLAG_INDEX] = float(self.stop.is_requested)
        if self.backend == "shared memory":
            self._all_reduce(message)
        else:
            with self._communicating():
                dist.all_reduce(message, group=self._gradient_group)

        means = message[:_NUM_SAMPLES_INDEX].div_(message[_NUM_SAMPLES_INDEX])
        start = 0
        for parameter in parameters:
            parameter.grad = means.as_strided(parameter.shape, parameter.stride(), start)
            start += parameter.numel()
        return bool(message[_STOP_FLAG_INDEX])

    def _all_reduce(self, tensor: Tensor, idle_work: IdleWork | None = None) -> None:
        """Replace a flat tensor on the CPU by its sum over all workers."""
        with self._communicating():
            if self._shared_memory is not None:
                self._shared_memory.all_reduce(tensor.numpy(), idle_work)
                return
            request = dist.all_reduce(tensor, async_op=True)
            while idle_work is not None and not request.is_completed() and idle_work():
                pass
            request.wait()

    @contextmanager
    def _communicating(self) -> Iterator[None]:
        """Turn the errors of torch.distributed and of the pipes in the block into `WorkerLost`."""
        try:
            yield
        except (RuntimeError, ConnectionError, TimeoutError) as error:
            raise WorkerLost(f"Worker {self.rank} has lost the others: {_first_line(error)}") from error


def backend_for(gpus: Sequence[str | None]) -> str:
    """Return "nccl" if every worker has a GPU of its own, and otherwise "gloo". nccl refuses to share a GPU.

    Args:
        gpus: For each worker, a text that identifies its GPU, or None if it has none.
    """
    all_have_gpus = None not in gpus
    all_differ = len(set(gpus)) == len(gpus)
    return "nccl" if all_have_gpus and all_differ else "gloo"


@contextmanager
def join(place: Placement, stop: StopRequest, timeout_s: float) -> Iterator[Workers]:
    """Meet the job's other workers, and be part of their process group during the block.

    Args:
        place: This worker's place in the job.
        stop: Where this worker's signal handler records a stop signal.
        timeout_s: How long to wait for the others, now and in each later call.
    """
    if place.size == 1:
        yield Workers(place, stop=stop)
        return
    # Adam would import this later, and its default arguments would then keep the group alive. One of the group's
    # threads that is still at work when Python shuts down aborts the process.
    importlib.import_module("torch.distributed.nn")
    store = _init_process_group(place, timedelta(seconds=timeout_s))
    try:
        over_gloo = Workers(place, store, stop)
        with open_shared_memory(place.rank, place.size, over_gloo.all_gather, timeout_s) as shared_memory:
            yield Workers(place, store, stop, shared_memory)
    finally:
        dist.destroy_process_group()


def _init_process_group(place: Placement, timeout: timedelta) -> dist.Store:
    """Start the default process group, and return the store that its workers share."""
    is_ipv6 = ":" in place.address
    host = f"[{place.address}]" if is_ipv6 else place.address
    # torchrun keeps its store, and all that is in it, when it restarts the workers. Each start has its own keys.
    prefix = f"explore/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    try:
        rendezvous = dist.rendezvous(f"tcp://{host}:{place.port}", place.rank, place.size, timeout=timeout)
        job_store, _rank, _size = next(rendezvous)
        store = dist.PrefixStore(prefix, job_store)
        dist.init_process_group("gloo", store=store, rank=place.rank, world_size=place.size, timeout=timeout)
    except RuntimeError as error:
        raise InputError(
            f"Worker {place.rank} of {place.size} could not meet the others at {place.address}:{place.port}: "
            f"{_first_line(error)}"
        ) from None
    return store


def _flat_gradient(parameter: Tensor) -> Tensor:
    """Return a parameter's gradient, or zeros, in the order in which the parameter lies in memory.

    `flatten` would have to reorder the gradient of a channels-last convolution, which is several times slower.
    """
    gradient = parameter.grad
    if gradient is None:
        return parameter.new_zeros(parameter.numel())
    if gradient.stride() != parameter.stride():
        gradient = torch.empty_like(parameter).copy_(gradient)
    return gradient.as_strided((gradient.numel(),), (1,))


def _weight_digests(networks: Mapping[str, nn.Module]) -> dict[str, bytes]:
    digests = {}
    for part, network in networks.items():
        for name, tensor in network.state_dict().items():
            digests[f"{part}.{name}"] = hashlib.sha256(tensor.cpu().numpy().tobytes()).digest()
    return digests


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0]
