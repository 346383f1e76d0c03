"""Write a flat policy as an ONNX model, with its preprocessing and its recurrent state."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.cli.options import add_override_options
from exploration.runtime.outputs import Output


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore export`."""
    parser.add_argument("agent", metavar="AGENT", help="A run folder, a checkpoint, or a config with shipped weights.")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="The model's file, such as policy.onnx."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE even if you made or edited it.")
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Export the policy, check it with onnxruntime, write it, and print its inputs."""
    out = arguments.out
    output = Output("export", arguments.overwrite)
    output.check([out])

    from exploration.builders.standalone import build_standalone_policy
    from policies.flat.onnx_export import check_onnx_installed, model_inputs, to_onnx

    check_onnx_installed()
    policy = build_standalone_policy(arguments.agent, arguments.overrides)
    model = to_onnx(policy)
    with output.staging(out.parent) as staging:
        (staging / out.name).write_bytes(model)

    print(f"Wrote {out} ({len(model) / 1e6:.1f} MB). Its inputs are:")
    for name, spec in model_inputs(policy).items():
        print(f"  {name}: {spec.dtype.__name__} {list(spec.shape)}")
    print(f"Its outputs are {', '.join(policy.output_names)}.")
