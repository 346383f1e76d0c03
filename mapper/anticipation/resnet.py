"""ResNet-18, with the weight names of timm and torchvision and no need for either."""

from __future__ import annotations

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from mapper.errors import InputError
from mapper.io.paths import user_path

_INSTALL = 'Install the extra with `pip install ".[pretrained]"` in the clone.'


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())) + self.downsample(features)).relu()


class ResNet18(nn.Module):
    """Normalised images to the features of the first `stages` stages. Batch statistics are never updated, so that a
    frame gives the same map in any batch."""

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.conv1, self.bn1, self.pool = (
            nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
            nn.MaxPool2d(3, 2, 1),
        )
        for stage in range(stages):
            width, stride = 64 * 2**stage, 2 if stage else 1
            blocks = _Block(width // stride, width, stride), _Block(width, width, 1)
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.eval()

    def train(self, mode: bool = True) -> ResNet18:
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        features = self.bn1(self.conv1(images)).relu()
        for module in list(self.children())[2:]:
            features = module(features)
        return features

    def load_pretrained(self, source: str) -> None:
        weights, needed = read_weights(source), self.state_dict()
        for name, tensor in needed.items():
            if not name.endswith("num_batches_tracked") and getattr(weights.get(name), "shape", None) != tensor.shape:
                raise InputError(
                    f"{source}: not the weights of a ResNet-18, which has {name} of {tuple(tensor.shape)}."
                )
        self.load_state_dict({name: weights.get(name, tensor) for name, tensor in needed.items()})


def read_weights(source: str) -> dict[str, Tensor]:
    """Tensors from a .safetensors or torch file, or from a Hugging Face repository such as timm/resnet18.a1_in1k."""
    path = user_path(source)
    if not path.is_file():
        if path.suffix in (".safetensors", ".pt", ".pth", ".bin") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
            raise InputError(f"{source}: no such file of weights.")
        path = _download(source)
    try:
        if path.suffix != ".safetensors":
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            return load_file(path)
        except SafetensorError as error:
            raise ValueError from error
    except ImportError:
        raise InputError(f"{source}: reading it needs safetensors. {_INSTALL}") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        raise InputError(f"{source}: damaged, or not a file of weights.") from None


def _download(repository: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(f"{repository}: fetching it needs huggingface_hub. {_INSTALL}") from None
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors have no common base that lasts from one release to the next
        raise InputError(
            f"{repository}: not a file, and not to be had from the Hugging Face hub ({error!r:.150})."
        ) from None
