"""Check that Habitat renders, moves and measures as the embedded simulator does."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from exploration.cli.options import add_override_options
from mapper.errors import InputError

#: A floor plan, and a house that has stairs, colours and classes.
_DEFAULT_SCENES = ["generated:val/0", "generated:val_storeys/0"]
_NUM_EPISODES = 3
_MAX_STEPS = 200


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore check-habitat`."""
    add_override_options(parser)
    parser.add_argument(
        "--scenes",
        nargs="+",
        default=_DEFAULT_SCENES,
        metavar="SCENE",
        help="The scenes to compare in. By default they are a generated floor plan and a generated house with stairs.",
    )


def run(arguments: Namespace) -> int:
    """Print the differences between the simulators. Return the exit status 1 if any is too large."""
    from tabulate import tabulate

    from exploration.builders.environments import check_backend_installed
    from exploration.builders.episodes import named_scenes
    from exploration.config import load_config
    from exploration.evaluation.backend_check import compare_walks
    from exploration.evaluation.backend_walks import walk_in_habitat

    config = load_config("frontier", ["ROBOT.STAIRS", True, *arguments.overrides, "ENV.BACKEND", "habitat"])
    check_backend_installed(config)
    scenes = named_scenes(config, arguments.scenes)
    if any(scene.listed for scene in scenes):
        raise InputError("This check draws its own episodes. Give --scenes the scenes, and not an episode file.")
    all_passed = True
    for scene in scenes:
        findings = compare_walks(config, scene, walk_in_habitat(config, scene, _NUM_EPISODES, _MAX_STEPS)).values()
        rows = [(*finding, "ok" if finding.passed else "FAILED") for finding in findings]
        print(tabulate(rows, [f"{scene.name}: difference in", "measured", "limit", ""], floatfmt=".4f"), end="\n\n")
        all_passed &= all(finding.passed for finding in findings)
    return 0 if all_passed else 1
