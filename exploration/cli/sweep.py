"""Evaluate, or train and then evaluate, for each value of some config keys and for each seed."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from exploration.cli.options import (
    add_agent_argument,
    add_episode_options,
    add_override_options,
    episode_options,
    split_off_overrides,
    with_habitat_task,
)
from exploration.distributed.launcher import check_worker_count
from exploration.runtime.locks import locked
from exploration.runtime.outputs import Output
from mapper.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from exploration.sweeps.plan import Sweep

#: With `--train`, an override of these keys is for the training alone, and `--scenes` and `--seed` for the evaluation.
_TRAINING_ONLY_KEYS = ("ENV.SCENES", "SEED")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore sweep`."""
    add_agent_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="The folder for the whole sweep.")
    parser.add_argument(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="A config key and its values. If this is given several times, all combinations are run.",
    )
    parser.add_argument(
        "--seeds",
        nargs="+",
        default=[],
        metavar="N",
        help="Run each setting with each of these seeds. They seed the training, or without --train the episodes.",
    )
    parser.add_argument(
        "--train",
        action="store_true",
        help="Take AGENT for a config, and train it before each evaluation. The overrides are then the training's.",
    )
    add_episode_options(parser)
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="Run N trials at once. By default they run one after the other, and each uses several cores.",
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        default=[],
        metavar="NAME",
        help="The metrics of the figures and of the printed, Markdown and LaTeX tables.",
    )
    parser.add_argument(
        "--title",
        nargs=2,
        action="append",
        default=[],
        metavar=("KEY", "TEXT"),
        help="What those figures and tables call a varied key. This may be given several times.",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace different evaluations in DIR, and result files that you have edited, but never a training.",
    )
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Check the sweep, run the trials that are not finished, print the table, and write the tables and figures."""
    check_worker_count(arguments.workers)

    from exploration.evaluation.files import UNFINISHED
    from exploration.sweeps.plan import plan_trials
    from exploration.sweeps.results import TABLE_FILES, SweepResults
    from exploration.sweeps.running import run_trials
    from exploration.viz.paper_figures import replacing_figures

    metrics, overrides_after_metrics = split_off_overrides(arguments.metrics)
    sweep = _read_sweep(arguments, overrides_after_metrics)
    titles = {key.strip().upper(): text for key, text in arguments.title}
    for key in titles:
        if key not in sweep.varied:
            raise InputError(f"--title {key}: no --vary has this key.{did_you_mean(key, sweep.varied)}")
    trials = plan_trials(sweep)
    out = sweep.out
    if any((out / name).exists() for name in ("summary.json", "metrics.jsonl", UNFINISHED)):
        raise InputError(f"{out} holds an evaluation or a run. Give the sweep a folder of its own.")
    output = Output("sweep", arguments.overwrite)
    output.check(out / name for name in TABLE_FILES)

    with locked(out):
        run_trials(sweep, trials, arguments.workers)
        results = SweepResults(trials, metrics, titles)
        print(results.text())
        with replacing_figures(output, out) as staging:
            results.write(staging)
    print(f"\nTables and figures: {out}")


def _read_sweep(arguments: Namespace, overrides_after_metrics: list[str]) -> Sweep:
    """Return the sweep that the arguments describe. Overrides may follow any option that takes several words."""
    from exploration.config.overrides import as_overrides, override_pairs
    from exploration.config.values import checked_value
    from exploration.sweeps.plan import Sweep, read_varied_keys

    episode_overrides, overrides_after_scenes = episode_options(arguments)
    seeds, overrides_after_seeds = split_off_overrides(arguments.seeds)
    overrides: list[object] = [*overrides_after_scenes, *overrides_after_seeds, *overrides_after_metrics]
    varied_words = []
    for key, *words in arguments.vary:
        values, overrides_after_values = split_off_overrides(words, may_be_capitals=True)
        varied_words.append([key, *values])
        overrides += overrides_after_values
    overrides += arguments.overrides

    varied = read_varied_keys(varied_words)
    _check_not_fixed([*varied, "SEED"] if seeds else varied, episode_overrides, overrides, arguments.train)
    if not arguments.train:
        overrides = with_habitat_task(arguments, [*episode_overrides, *overrides], evaluating=True)
        episode_overrides = []
    elif arguments.habitat_task:
        # The task config gives its keys anew for the evaluation, so the user's overrides of them are repeated.
        repeated = {key: value for key, value in override_pairs(overrides) if key.upper() not in _TRAINING_ONLY_KEYS}
        episode_overrides = with_habitat_task(arguments, [*as_overrides(repeated), *episode_overrides], evaluating=True)
        overrides = with_habitat_task(arguments, overrides, evaluating=False)
    return Sweep(
        agent=arguments.agent,
        out=arguments.out,
        varied=varied,
        seeds=[checked_value("SEED", seed, "--seeds") for seed in seeds],
        trains=arguments.train,
        overrides=overrides,
        episode_overrides=episode_overrides,
        modules=arguments.modules,
        overwrite=arguments.overwrite,
    )


def _check_not_fixed(
    swept_keys: Iterable[str], episode_overrides: list[object], overrides: list[object], trains: bool
) -> None:
    """Refuse a key that is swept, and that an option or an override also sets to one value."""
    from exploration.config.overrides import override_pairs

    fixed_keys = {key.upper() for key, _ in override_pairs(overrides)}
    fixed_keys |= {key for key, _ in override_pairs(episode_overrides) if not (trains and key in _TRAINING_ONLY_KEYS)}
    for key in swept_keys:
        if key in fixed_keys:
            raise InputError(f"{key} is swept, but another option or override fixes it. Leave that one out.")
