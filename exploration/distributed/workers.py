"""What the workers of a job do together. Every worker must make the same calls in the same order."""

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
from exploration.distributed.signals import Interrupted, StopRequest
from mapper.errors import InputError

Value = TypeVar("Value")


class Workers:
    """A job as one of its workers sees it. By default that worker is the only one, and nothing is sent."""

    def __init__(self, place: Placement | None = None, store: Any = None, stop: StopRequest | None = None) -> None:
        self.place, self.stop, self._store = place or Placement(), stop or StopRequest(), store
        self.rank, self.size, self._round = self.place.rank, self.place.size, 0
        self.backend, self.device, self._gradient_group = "gloo", torch.device("cpu"), None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, *numbers: float) -> np.ndarray:
        totals = np.array(numbers, np.float64)
        if self.size > 1:
            self._add_up(torch.from_numpy(totals))
        return totals

    def meet(self) -> None:
        self.sum(0)

    def gather(self, value: Value) -> list[Value]:
        """Everyone's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            with self._talking():
                dist.all_gather_object(values, value)
        return values

    def from_leader(self, value: Value) -> Value:
        values = [value]
        if self.size > 1:
            with self._talking():
                dist.broadcast_object_list(values)
        return values[0]

    def on_this_host(self) -> int:
        return self.gather(socket.gethostname()).count(socket.gethostname())

    def use_device(self, device: torch.device) -> None:
        """Choose the backend that carries gradients. nccl cannot have two workers on one GPU."""
        gpu = None
        if device.type == "cuda":
            torch.cuda.set_device(device)
            gpu = f"{socket.gethostname()} {torch.cuda.get_device_properties(device).uuid}"
        self.backend, self.device = backend_for(self.gather(gpu)), device
        if self.backend == "nccl" and self._store is not None:
            self._gradient_group = dist.new_group(backend="nccl", timeout=self._store.timeout)

    def average_gradients(self, parameters: Sequence[Tensor], samples: int) -> None:
        """Give everyone the gradient of the mean loss over all samples. This is also a moment to stop."""
        stop_requested = bool(self.stop.number)
        if self._store is not None:
            gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
            counts = torch.tensor([1.0, 0.0], device=gradients[0].device)
            joined = torch.cat([*(gradient.flatten() for gradient in gradients), counts]).mul_(samples)
            joined[-1] = stop_requested
            self._add_up(joined, self._gradient_group)
            means = (joined[:-2] / joined[-2]).split([one.numel() for one in parameters])
            for parameter, gradient, mean in zip(parameters, gradients, means):
                parameter.grad = gradient.copy_(mean.view(parameter.shape))
            stop_requested = bool(joined[-1])
        if stop_requested:
            self.stop_if_asked()

    def stop_if_asked(self) -> None:
        """Raises on all workers if any has had a signal."""
        asking, *_ = self.sum(bool(self.stop.number))
        if asking:
            self.stop.number = next(filter(None, self.gather(self.stop.number)))
            raise Interrupted(self.stop.number)

    def report_finished(self) -> None:
        """Each round has its own count, so a late worker cannot spoil the next round's."""
        if self.size > 1:
            with self._talking():
                self._store.add(f"finished/{self._round}", 1)
                if self.leads:
                    self._store.delete_key(f"finished/{self._round - 1}")
        self._round += 1

    def finished_share(self) -> float:
        """Of the round that this worker is in."""
        with self._talking():
            return self._store.add(f"finished/{self._round}", 0) / self.size if self.size > 1 else 0.0

    def check_equal(self, networks: Mapping[str, nn.Module]) -> None:
        if self.size == 1:
            return
        first, *others = self.gather(
            {
                f"{part}.{name}": hashlib.sha256(tensor.cpu().numpy().tobytes()).digest()
                for part, network in networks.items()
                for name, tensor in network.state_dict().items()
            }
        )
        for name, digest in first.items():
            for rank, digests in enumerate(others, start=1):
                if digests[name] != digest:
                    raise RuntimeError(f"The weight {name} differs between workers 0 and {rank}.")

    def _add_up(self, tensor: Tensor, group: Any = None) -> None:
        with self._talking():
            if self.size == 2 and tensor.device.type == "cpu":  # one exchange, where gloo's ring would make several
                dist.all_gather(both := [torch.empty_like(tensor) for _ in range(2)], tensor)
                torch.add(both[0], both[1], out=tensor)
            else:
                dist.all_reduce(tensor, group=group)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise WorkerLost(f"Worker {self.rank} has lost the others: {str(error).splitlines()[0]}") from error


def backend_for(gpus: Sequence[str | None]) -> str:
    """From the identity of each worker's GPU."""
    return "nccl" if None not in gpus and len(set(gpus)) == len(gpus) else "gloo"


@contextmanager
def join(place: Placement, stop: StopRequest, timeout_s: float) -> Iterator[Workers]:
    if place.size == 1:
        yield Workers(place, stop=stop)
        return
    timeout = timedelta(seconds=timeout_s)
    # Adam would import this later, and its default arguments would then keep the group alive. One of the group's
    # threads that is still at work when Python shuts down aborts the process.
    importlib.import_module("torch.distributed.nn")
    try:
        address = f"[{place.address}]" if ":" in place.address else place.address
        store = next(dist.rendezvous(f"tcp://{address}:{place.port}", place.rank, place.size, timeout=timeout))[0]
        # torchrun keeps its store, and all that is in it, when it restarts the workers.
        store = dist.PrefixStore(f"explore/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        dist.init_process_group("gloo", store=store, rank=place.rank, world_size=place.size, timeout=timeout)
    except RuntimeError as error:
        raise InputError(
            f"Worker {place.rank} of {place.size} could not meet the others at {place.address}:{place.port}: "
            f"{str(error).splitlines()[0]}"
        ) from None
    try:
        yield Workers(place, store, stop)
    finally:
        dist.destroy_process_group()
