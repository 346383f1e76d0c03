"""Arrays to a network's device and back, with as little waiting for a GPU as can be."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

HOST = torch.device("cpu")


def to_device(array: np.ndarray, device: torch.device | str) -> Tensor:
    """From pinned memory the copy is only queued, so the next array is prepared while this one travels."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if torch.device(device).type == "cuda" else tensor).to(device, non_blocking=True)


def queue_to_host(*tensors: Tensor) -> list[Tensor]:
    """Copies that may be read only after the next wait for their device, such as any `.cpu()`."""
    return [tensor.to(HOST, non_blocking=tensor.is_cuda) for tensor in tensors]
