"""Checkpoint files: a config, weights, and what training needs to go on."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mapper.errors import InputError
from mapper.io.atomic import write_atomically

FORMAT_VERSION = 1
LATEST, BEST = Path("checkpoints/latest.pt"), Path("checkpoints/best.pt")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    config_text: str
    weights: dict[str, dict[str, torch.Tensor]]
    training: dict[str, Any]

    def save(self) -> None:
        content = {"config": self.config_text, "weights": self.weights, "training": self.training}
        buffer = io.BytesIO()
        torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
        write_atomically(self.path, buffer.getvalue())

    def on_cpu(self) -> Checkpoint:
        """So that it opens on any machine."""
        return replace(self, weights=_on_cpu(self.weights), training=_on_cpu(self.training))

    def restore_weights(self, networks: Mapping[str, nn.Module]) -> None:
        for part, network in networks.items():
            if part not in self.weights:
                raise InputError(f"{self.path} has no {part} network: it was trained without one.")
            stored, needed = (
                {name: tuple(tensor.shape) for name, tensor in weights.items()}
                for weights in (self.weights[part], network.state_dict())
            )
            for name in {**needed, **stored}:
                if stored.get(name) != needed.get(name):
                    raise InputError(
                        f"{self.path}: {part} weight {name} has shape {stored.get(name)}, but the config asks for "
                        f"{needed.get(name)}. The keys that size a network cannot change after training."
                    )
            network.load_state_dict(self.weights[part])


def _on_cpu(content: Any) -> Any:
    if isinstance(content, dict):
        return {name: _on_cpu(entry) for name, entry in content.items()}
    return content.cpu() if isinstance(content, torch.Tensor) else content


def numbered_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / LATEST).parent.glob(f"step-{'[0-9]' * 12}.pt"))


def is_checkpoint(path: Path) -> bool:
    """Whether `path` is meant as a checkpoint or a run folder, and not as a config."""
    return path.suffix in (".pt", ".pth", ".ckpt", ".tar", ".safetensors") or (path / LATEST).is_file()


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint, or the latest of a run folder. Nothing in the file is run."""
    path = path / LATEST if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with zipfile.ZipFile(path) as archive:  # torch does not look at the checksums
                if sum(one.file_size for one in archive.infolist()) > 2 * path.stat().st_size or archive.testzip():
                    raise ValueError
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception:  # its reader raises whatever its parsing trips over
        older = numbered_checkpoints(path.parents[1]) if path.parts[-2:] == LATEST.parts else []
        hint = f" To go back to an earlier one, copy {older[-1].name} over it." if older else ""
        raise InputError(f"{path}: damaged, or not a checkpoint written by `explore train`.{hint}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    if version != FORMAT_VERSION or not _has_our_form(content):
        raise InputError(f"{path}: not a checkpoint written by `explore train`.")
    return Checkpoint(path, content["config"], content["weights"], content["training"])


def _has_our_form(content: Mapping[str, Any]) -> bool:
    kinds = {"config": str, "weights": dict, "training": dict}
    if not all(isinstance(content.get(key), kind) for key, kind in kinds.items()):
        return False
    parts = content["weights"].values()
    return all(isinstance(part, dict) and all(map(torch.is_tensor, part.values())) for part in parts)
