"""How torch carries out a run: its switches, its compiler and its profiler."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from mapper.errors import InputError


@contextmanager
def torch_switches(deterministic: bool, tf32: bool) -> Iterator[None]:
    """They hold for the whole process, so they are put back afterwards."""
    cuda, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = cuda.allow_tf32, cudnn.allow_tf32, cudnn.deterministic
    strict = torch.are_deterministic_algorithms_enabled()
    cuda.allow_tf32, cudnn.allow_tf32, cudnn.deterministic = tf32, tf32, deterministic
    if deterministic and not strict:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # Some CUDA operations have no such form. A warning that names one is of more use than no run.
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        cuda.allow_tf32, cudnn.allow_tf32, cudnn.deterministic = before
        if deterministic and not strict:
            torch.use_deterministic_algorithms(False)


def check_compiler() -> None:
    names = os.environ.get("CXX", "").split()[:1] or ["g++", "clang++", "cl"]
    if not any(map(shutil.which, names)):
        raise InputError(f"COMPUTE.COMPILE needs a C++ compiler, and there is no {' or '.join(names)} on PATH.")


def compile_convolutions(network: nn.Module) -> None:
    """Compile each stack of layers that has a convolution. What is left is small, or recurrent and ragged."""
    if isinstance(network, nn.Sequential) and any(isinstance(one, nn.Conv2d) for one in network.modules()):
        network.forward = torch.compile(network.forward, dynamic=True)  # type: ignore[method-assign]
        return
    for child in network.children():
        compile_convolutions(child)


class Tracer:
    """Profiles `rounds` rounds from the second on, since the first loads and compiles. `tick` follows each round."""

    def __init__(self, path: Path, rounds: int) -> None:
        self._path, self._rounds, self._ticks = path, rounds, 0
        self._profile: torch.profiler.profile | None = None

    def tick(self) -> None:
        self._ticks += 1
        if self._ticks == 1 and self._rounds:
            self._profile = torch.profiler.profile()
            self._profile.start()
        elif self._ticks > self._rounds:
            self.close()

    def close(self) -> None:
        if self._profile is not None:
            self._profile.stop()
            self._profile.export_chrome_trace(str(self._path))
            self._profile = None
