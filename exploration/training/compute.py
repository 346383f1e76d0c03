"""How torch carries out a run: its switches for determinism and precision, and its compiler."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from mapper.errors import InputError


@contextmanager
def torch_switches(deterministic: bool, tf32: bool) -> Iterator[None]:
    """Set torch's switches during the block. They hold for the whole process, so they are put back afterwards.

    Args:
        deterministic: Whether to use deterministic algorithms wherever torch has them.
        tf32: Whether a GPU may use TensorFloat-32 in matrix products and convolutions.
    """
    matmul = torch.backends.cuda.matmul
    cudnn = torch.backends.cudnn
    matmul_tf32_before = matmul.allow_tf32
    cudnn_tf32_before = cudnn.allow_tf32
    cudnn_deterministic_before = cudnn.deterministic
    turns_determinism_on = deterministic and not torch.are_deterministic_algorithms_enabled()

    matmul.allow_tf32 = tf32
    cudnn.allow_tf32 = tf32
    cudnn.deterministic = deterministic
    if turns_determinism_on:
        # cuBLAS is deterministic only with a fixed workspace.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # Some CUDA operations have no deterministic form. A warning that names one is of more use than no run.
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        matmul.allow_tf32 = matmul_tf32_before
        cudnn.allow_tf32 = cudnn_tf32_before
        cudnn.deterministic = cudnn_deterministic_before
        if turns_determinism_on:
            torch.use_deterministic_algorithms(False)


def check_compiler() -> None:
    """Raise an InputError if the C++ compiler that `torch.compile` needs is missing."""
    chosen_command = os.environ.get("CXX", "").split()
    compilers = [chosen_command[0]] if chosen_command else ["g++", "clang++", "cl"]
    if not any(shutil.which(compiler) for compiler in compilers):
        raise InputError(f"COMPUTE.COMPILE needs a C++ compiler, and there is no {' or '.join(compilers)} on PATH.")


def compile_convolutions(network: nn.Module) -> None:
    """Apply `torch.compile`, in place, to each `nn.Sequential` of a network that has a convolution.

    The rest of a network is small, or it is recurrent and takes sequences of uneven length. Only `forward` is
    replaced, so the weights keep their names.
    """
    has_convolution = any(isinstance(module, nn.Conv2d) for module in network.modules())
    if isinstance(network, nn.Sequential) and has_convolution:
        network.forward = torch.compile(network.forward, dynamic=True)  # type: ignore[method-assign]
        return
    for child in network.children():
        compile_convolutions(child)
