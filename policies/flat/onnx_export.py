"""Turning a standalone policy into an ONNX model, and checking that onnxruntime computes the same as torch."""

from __future__ import annotations

import importlib.util
import io
import warnings
from collections.abc import Mapping

import numpy as np
import torch

from mapper.errors import InputError
from policies.flat.standalone import StandalonePolicy
from policies.networks.distributions import ArraySpec

STATE_INPUT = "policy_state"

_OPSET = 17
_CHECKED_STEPS = 3
_TOLERANCE = 1e-2  # far above rounding, even in half precision, and far below what a wrong graph gives


def check_onnx_installed() -> None:
    """Raise an InputError if the optional packages for the export are missing."""
    missing = [name for name in ("onnx", "onnxruntime") if importlib.util.find_spec(name) is None]
    if missing:
        raise InputError(f"The export needs {' and '.join(missing)}: `pip install onnx onnxruntime`.")


def model_inputs(policy: StandalonePolicy) -> dict[str, ArraySpec]:
    """Return the shape and type of each input of the model, by its name."""
    taken_names = (STATE_INPUT, *policy.output_names)
    inputs = {}
    for name, spec in policy.reading_spec.items():
        # The exporter refuses a name that is a number, as those of a Tuple's parts are.
        inputs[f"observation.{name}" if name.isdigit() or name in taken_names else name] = spec
    return {**inputs, STATE_INPUT: ArraySpec((policy.state_size,), np.float32)}


def to_onnx(policy: StandalonePolicy) -> bytes:
    """Return the content of a policy's ONNX file.

    Raises:
        InputError: If the network has a layer that ONNX lacks, or if the model does not compute what the policy does.
    """
    inputs = model_inputs(policy)
    readings = policy.random_readings(np.random.default_rng(0))
    example = (*map(torch.from_numpy, readings.values()), torch.zeros(policy.state_size))
    content = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of each size that it takes for a constant, and for one robot all of them are.
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                policy,
                example,
                content,
                input_names=list(inputs),
                output_names=policy.output_names,
                opset_version=_OPSET,
                dynamo=False,  # The tracer keeps a GRU or an LSTM as one operator, and needs no onnxscript.
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(f"This network cannot be exported to ONNX: {str(error).splitlines()[0]}") from None
    _check_same_outputs(policy, content.getvalue(), inputs)
    return content.getvalue()


def _check_same_outputs(policy: StandalonePolicy, model: bytes, inputs: Mapping[str, ArraySpec]) -> None:
    """Run a few steps of random readings through both the policy and its model."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    state = np.zeros(policy.state_size, np.float32)
    for _ in range(_CHECKED_STEPS):
        feed = dict(zip(inputs, [*policy.random_readings(rng).values(), state]))
        with torch.no_grad():
            expected = [tensor.numpy() for tensor in policy(*map(torch.from_numpy, feed.values()))]
        for name, found, wanted in zip(policy.output_names, session.run(None, feed), expected):
            if not np.allclose(found, wanted, rtol=_TOLERANCE, atol=_TOLERANCE):
                raise InputError(f"The exported model's {name} is not the network's, so nothing was written.")
        state = expected[policy.output_names.index("next_policy_state")]
