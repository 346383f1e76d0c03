"""Checkpoint files, which hold a config, the networks' weights, and what training needs in order to resume."""

from __future__ import annotations

import io
import logging
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from exploration.runtime.user_modules import changed_since
from exploration.runtime.weight_names import with_current_names
from mapper.errors import InputError
from mapper.io.atomic import write_atomically

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
#: Format 1 differs only in the names of some weights, which `Checkpoint.restore_weights` translates.
_READABLE_VERSIONS = (1, FORMAT_VERSION)
#: Where a run keeps its latest checkpoint, and the one with the highest score, relative to its folder.
LATEST = Path("checkpoints/latest.pt")
BEST = Path("checkpoints/best.pt")

_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".tar", ".safetensors")
#: torch does not compress, so an archive that unpacks to more than this multiple of its size is not one of ours.
_MAX_UNPACKED_RATIO = 2


@dataclass(frozen=True)
class Checkpoint:
    """The content of a checkpoint file.

    Attributes:
        path: The file that it was read from, or that `save` writes.
        config_text: The config that the networks were trained with, as YAML.
        weights: The state dict of each network, by the name of its part, such as "mapper" or "global".
        training: The trainer's counters and the optimisers' states. Shipped weights do not have all of these.
        plugins: The modules that the training was given with `--import`. They are named in errors, and never imported.
        plugin_versions: The names of those modules' files, by the digests that they had when the training began.
    """

    path: Path
    config_text: str
    weights: dict[str, dict[str, torch.Tensor]]
    training: dict[str, Any]
    plugins: tuple[str, ...] = ()
    plugin_versions: Mapping[str, str] = field(default_factory=dict)

    def save(self) -> None:
        """Write the checkpoint to its path, atomically."""
        content = {
            "format_version": FORMAT_VERSION,
            "config": self.config_text,
            "weights": self.weights,
            "training": self.training,
            "plugins": list(self.plugins),
            "plugin_versions": dict(self.plugin_versions),
        }
        buffer = io.BytesIO()
        torch.save(content, buffer)
        write_atomically(self.path, buffer.getvalue())

    def on_cpu(self) -> Checkpoint:
        """Return the checkpoint with all its tensors on the CPU, so that it opens on any machine."""
        return replace(self, weights=_on_cpu(self.weights), training=_on_cpu(self.training))

    def warn_of_changed_plugins(self, modules: Sequence[str]) -> None:
        """Warn if a file of these modules of `--import` is not the one with which the training began."""
        for name in changed_since(self.plugin_versions, modules):
            logger.warning("%s has changed since the training of %s began.", name, self.path)

    def restore_weights(self, networks: Mapping[str, nn.Module]) -> None:
        """Load the stored weights into each of `networks`, which are given by the names of their parts.

        Raises:
            InputError: If the checkpoint lacks one of the networks, or has a weight of another shape.
        """
        for part, network in networks.items():
            if part not in self.weights:
                raise InputError(f"{self.path} has no {part} network: it was trained without one.")
            weights = with_current_names(self.weights[part], network.state_dict().keys())
            self._check_shapes(part, weights, network)
            network.load_state_dict(weights)

    def _check_shapes(self, part: str, weights: Mapping[str, torch.Tensor], network: nn.Module) -> None:
        stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
        needed = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        for name in [*needed, *stored]:
            if stored.get(name) != needed.get(name):
                raise InputError(
                    f"{self.path}: {part} weight {name} has shape {stored.get(name)}, but the config asks for "
                    f"{needed.get(name)}. The keys that size a network cannot change after training."
                )


def numbered_checkpoints(run: Path) -> list[Path]:
    """Return the paths of a run's `step-N.pt` checkpoints, oldest first."""
    twelve_digits = "[0-9]" * 12
    return sorted((run / LATEST).parent.glob(f"step-{twelve_digits}.pt"))


def is_checkpoint(path: Path) -> bool:
    """Return whether `path` is meant as a checkpoint or a run's folder, and not as a config."""
    return path.suffix in _CHECKPOINT_SUFFIXES or (path / LATEST).is_file()


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint file, or the latest checkpoint of a run's folder. Nothing in the file is run as code.

    Raises:
        InputError: If the file is missing or damaged, or if another program or a newer release wrote it.
    """
    if path.is_dir():
        path = path / LATEST
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint.")
    try:
        content = _read(path)
    except PermissionError:
        raise
    except Exception:  # torch's reader raises whatever its parsing trips over.
        advice = _advice_on_damage(path)
        raise InputError(f"{path}: damaged, or not a checkpoint written by `explore train`.{advice}") from None

    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    if version not in _READABLE_VERSIONS or not _has_expected_fields(content):
        raise InputError(f"{path}: not a checkpoint written by `explore train`.")
    return Checkpoint(
        path,
        config_text=content["config"],
        weights=content["weights"],
        training=content["training"],
        plugins=tuple(content.get("plugins", [])),
        plugin_versions=content.get("plugin_versions", {}),
    )


def _read(path: Path) -> Any:
    """Return what `torch.save` wrote to a file, after checking the archive's checksums, which torch does not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
            if unpacked_bytes > _MAX_UNPACKED_RATIO * path.stat().st_size or archive.testzip():
                raise zipfile.BadZipFile(path)
        return torch.load(path, map_location="cpu", weights_only=True)


def _advice_on_damage(path: Path) -> str:
    """Return a sentence that names an earlier checkpoint, if `path` is a run's latest and the run has one."""
    if path.parts[-len(LATEST.parts) :] != LATEST.parts:
        return ""
    earlier = numbered_checkpoints(run=path.parent.parent)
    return f" To go back to an earlier one, copy {earlier[-1].name} over it." if earlier else ""


def _has_expected_fields(content: Mapping[str, Any]) -> bool:
    field_types = {"config": str, "weights": dict, "training": dict}
    if not all(isinstance(content.get(name), field_type) for name, field_type in field_types.items()):
        return False
    plugins = content.get("plugins", [])
    if not isinstance(plugins, list) or not all(isinstance(name, str) for name in plugins):
        return False
    if not isinstance(content.get("plugin_versions", {}), dict):
        return False
    return all(_is_state_dict(weights) for weights in content["weights"].values())


def _is_state_dict(weights: object) -> bool:
    return isinstance(weights, dict) and all(torch.is_tensor(tensor) for tensor in weights.values())


def _on_cpu(content: Any) -> Any:
    """Return a copy of nested dicts in which every tensor is on the CPU."""
    if isinstance(content, dict):
        return {name: _on_cpu(entry) for name, entry in content.items()}
    return content.cpu() if isinstance(content, torch.Tensor) else content
