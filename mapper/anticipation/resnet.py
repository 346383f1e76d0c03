"""timm's ResNet-18 as an image encoder. timm is an optional extra, so it is imported only when one is built."""

from __future__ import annotations

import torch
from torch import nn

from mapper.anticipation.pretrained import read_weights
from mapper.errors import InputError


class ResNet18(nn.Sequential):
    """Maps normalised images [batch, 3, height, width] to the features of the first stages of a ResNet-18.

    Its batch statistics are never updated, so that a frame gives the same map in any batch.

    Args:
        stages: How many of the four stages to keep.

    Raises:
        InputError: If timm cannot be imported.
    """

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        # timm draws weights for all four stages. They are replaced below, and must not use up the seed's numbers.
        with torch.random.fork_rng(devices=[]):
            backbone = _create_backbone(stages)
        # Adopting the layers, instead of the whole model, leaves their weights with the names that files have.
        for name, layer in backbone.named_children():
            self.add_module(name, layer)
        # timm starts each block's last batch norm at zero. PyTorch's defaults let every layer learn from the start.
        for module in self.modules():
            if isinstance(module, (nn.Conv2d, nn.BatchNorm2d)):
                module.reset_parameters()
        self.eval()

    def train(self, mode: bool = True) -> ResNet18:
        """Stay in evaluation mode. The weights still receive gradients."""
        return super().train(False)

    def load_pretrained(self, source: str) -> None:
        """Take the weights from a file, or from a Hugging Face repository such as timm/resnet18.a1_in1k.

        Raises:
            InputError: If they cannot be read, or are not those of a ResNet-18.
        """
        pretrained = read_weights(source)
        current = self.state_dict()
        for name, tensor in current.items():
            is_optional = name.endswith("num_batches_tracked")
            if not is_optional and getattr(pretrained.get(name), "shape", None) != tensor.shape:
                raise InputError(
                    f"{source}: not the weights of a ResNet-18, which has {name} of {tuple(tensor.shape)}."
                )
        self.load_state_dict({name: pretrained.get(name, tensor) for name, tensor in current.items()})


def _create_backbone(stages: int) -> nn.Module:
    """Return timm's ResNet-18 without the layers that follow a stage."""
    try:
        import timm
    except ImportError:
        raise InputError(
            'MAPPER.IMAGE_ENCODER resnet18 needs timm. Install the extra with `pip install ".[timm]"` in the clone.'
        ) from None
    except RuntimeError as error:
        raise InputError(f"timm cannot be imported ({error}). Install the torchvision that matches torch.") from None
    return timm.create_model("resnet18", features_only=True, out_indices=(stages,))
