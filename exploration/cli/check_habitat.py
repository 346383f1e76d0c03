"""Check that Habitat renders, moves and measures as the embedded simulator does."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from exploration.cli.options import add_override_options


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore check-habitat`."""
    add_override_options(parser)


def run(arguments: Namespace) -> int:
    """Print the differences between the simulators. Return the exit status 1 if any is too large."""
    from tabulate import tabulate

    from exploration.config import load_config
    from exploration.evaluation.backend_check import compare_backends

    findings = compare_backends(load_config("frontier", arguments.overrides))
    rows = [(finding.what, finding.value, finding.limit, "ok" if finding.passed else "FAILED") for finding in findings]
    print(tabulate(rows, ["difference in", "measured", "limit", ""], floatfmt=".4f"))
    return 0 if all(finding.passed for finding in findings) else 1
