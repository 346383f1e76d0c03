"""Moving arrays to a network's device and back, with as little waiting for a GPU as possible."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

HOST = torch.device("cpu")


def to_device(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Return an array as a tensor on `device`. On the CPU, the two share their memory."""
    tensor = torch.from_numpy(array)
    if device == HOST:
        return tensor
    if torch.device(device).type == "cuda":
        # A copy from pinned memory is only queued, so the next array can be prepared while this one travels.
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def queue_to_host(*tensors: Tensor) -> list[Tensor]:
    """Start copying tensors to the CPU, and return the copies.

    They may be read only after the next call that waits for their device, such as any `.cpu()`.
    """
    return [tensor.to(HOST, non_blocking=tensor.is_cuda) for tensor in tensors]
