"""Reading pretrained weights from a file or from the Hugging Face hub. Reading them runs no code."""

from __future__ import annotations

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor

from mapper.errors import InputError
from mapper.io.paths import user_path

_INSTALL_ADVICE = 'Install the extra with `pip install ".[pretrained]"` in the clone.'
_WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin")
_REPOSITORY_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def read_weights(source: str) -> dict[str, Tensor]:
    """Return a state dict on the CPU.

    Args:
        source: A .safetensors file, a file from `torch.save`, or a Hugging Face repository such as
            timm/resnet18.a1_in1k.

    Raises:
        InputError: If the weights cannot be found or read.
    """
    path = user_path(source)
    if not path.is_file():
        if path.suffix in _WEIGHT_SUFFIXES or not _REPOSITORY_NAME.fullmatch(source):
            raise InputError(f"{source}: no such file of weights.")
        path = _download(source)
    if path.suffix == ".safetensors":
        return _read_safetensors(path, source)
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        raise _damaged(source) from None


def _read_safetensors(path: Path, source: str) -> dict[str, Tensor]:
    try:
        from safetensors import SafetensorError
        from safetensors.torch import load_file
    except ImportError:
        raise InputError(f"{source}: reading it needs safetensors. {_INSTALL_ADVICE}") from None
    try:
        return load_file(path)
    except (SafetensorError, RuntimeError, LookupError, TypeError, ValueError):
        raise _damaged(source) from None


def _damaged(source: str) -> InputError:
    return InputError(f"{source}: damaged, or not a file of weights.")


def _download(repository: str) -> Path:
    """Return the path of a repository's weights in the hub's local cache, fetching them if necessary."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(f"{repository}: fetching it needs huggingface_hub. {_INSTALL_ADVICE}") from None
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # The hub's errors have no common base class that lasts from one release to the next.
        raise InputError(
            f"{repository}: not a file, and not to be had from the Hugging Face hub ({error!r:.150})."
        ) from None
