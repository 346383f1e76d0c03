"""Check that Habitat renders, moves and measures as the embedded simulator does."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """It takes only overrides."""


def run(arguments: Namespace) -> int:
    from tabulate import tabulate

    from exploration.config import load_config
    from exploration.evaluation.backend_check import compare_backends

    findings = compare_backends(load_config("frontier", arguments.overrides))
    rows = [(*finding, "ok" if finding.passed else "FAILED") for finding in findings]
    print(tabulate(rows, ["difference in", "measured", "limit", ""], floatfmt=".4f"))
    return 0 if all(finding.passed for finding in findings) else 1
