"""Translate the names of weights in checkpoints of format 1 into the names that the networks have.

Optimisers' states need no translation, since they are stored by each parameter's index.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from torch import Tensor

#: The name of each layer in format 1, with its name from format 2 on.
_RENAMED_LAYERS = {
    # The network that ranks viewpoints.
    "aspect": "encoder",
    "own": "viewpoint_layer",
    "shared": "summary_layer",
    "direct": "skip",
    # The encoder of teammates.
    "each": "mlp",
    # The auxiliary tasks.
    "expected": "belief_projection",
    "shown": "embedding_projection",
    "judge": "classifier",
    "guess": "head",
    # The mapper's image encoder and pose estimator.
    "fan": "column_mlp",
    "trust": "weight_cnn",
}


def with_current_names(weights: Mapping[str, Tensor], network_names: Collection[str]) -> dict[str, Tensor]:
    """Return a stored state dict with its weights named as the network names them.

    A weight is renamed only if the network lacks the stored name and has the new one. A network of the user's may
    therefore call its layers anything, even "shared".

    Args:
        weights: The state dict from a checkpoint.
        network_names: The keys of the network's own state dict.
    """
    renamed = {}
    for stored_name, tensor in weights.items():
        new_name = ".".join(_RENAMED_LAYERS.get(layer, layer) for layer in stored_name.split("."))
        is_renamed = stored_name not in network_names and new_name in network_names
        renamed[new_name if is_renamed else stored_name] = tensor
    return renamed
