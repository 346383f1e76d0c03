"""What this package's kernels share: when they run in place of torch's, their input, and their innermost step."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from mapper.devices import HOST
from mapper.kernels import inline_kernel
from mapper.lanes import Lanes


def own_kernels_suit(*tensors: Tensor) -> bool:
    """Return whether these are plain float32 tensors on a CPU on which this package's kernels beat torch's.

    The kernels are serial, and need AVX-512's registers. torch's compiler, tracer and autocast cannot see into them.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    if torch.get_num_threads() > 1 or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    return all(
        type(tensor) in (Tensor, nn.Parameter) and tensor.device == HOST and tensor.dtype == torch.float32
        for tensor in tensors
    )


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a tensor as a contiguous array, if possible without a copy."""
    return tensor.contiguous().numpy(force=True)


@inline_kernel
def multiply_add(sums: tuple[Lanes, Lanes], factor: Lanes, pair: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    """Return `sums + factor * pair`, for pairs of vectors. The factor is a vector or a number."""
    return sums[0] + pair[0] * factor, sums[1] + pair[1] * factor
