"""Train an agent. If the run was interrupted, the same command resumes it."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from exploration.cli.options import (
    add_config_argument,
    add_habitat_task_option,
    add_override_options,
    with_habitat_task,
)
from exploration.distributed.launcher import LOST_STATUS, WorkerLost, check_worker_count, follow_launcher, launch
from exploration.distributed.placement import Placement, find_placement

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore train`."""
    add_config_argument(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="RUN", help="The run's folder, for its checkpoints and logs."
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="The number of processes to train with on this machine. The default is 1.",
    )
    add_habitat_task_option(parser)
    add_override_options(parser)


def run(arguments: Namespace) -> int:
    """Train in this process, or start the workers, each of which runs this command again. Return the exit status."""
    num_workers = arguments.workers
    check_worker_count(num_workers)
    placement = find_placement()  # None unless a launcher, such as ours, torchrun or SLURM, started this process
    has_our_launcher = follow_launcher()
    if placement is None:
        if num_workers is not None and num_workers > 1:
            return launch(arguments.words, num_workers)
    else:
        if num_workers not in (None, placement.size):
            logger.warning(
                "The launcher has started %d workers, so --workers %d has no effect.", placement.size, num_workers
            )
        if placement.rank > 0:
            arguments.console.setLevel(logging.ERROR)  # The other messages are in this worker's log file.

    # With another launcher, it is not known how many of the workers share this machine.
    workers_on_machine = num_workers if has_our_launcher else 1
    try:
        _train(arguments, placement, workers_on_machine)
    except WorkerLost as error:
        if not has_our_launcher:  # Ours shows the cause itself.
            logger.error("%s", error)
        return LOST_STATUS
    return 0


def _train(arguments: Namespace, placement: Placement | None, workers_on_machine: int) -> None:
    # Each import comes as late as it can, so that a mistake is reported before the slow ones.
    from exploration.config.loader import given_keys, load_config

    overrides = with_habitat_task(arguments, arguments.overrides, evaluating=False)
    config = load_config(arguments.config, overrides)

    from exploration.builders.environments import backend_offers
    from exploration.builders.image_memory import check_images_fit

    if backend_offers(config).has_scenes:
        check_images_fit(config, config.ENV.NUM_ENVS, processes=workers_on_machine)

    from exploration.cli.first_run import compiling_ahead
    from exploration.training.run import train
    from exploration.viz.canvas import episode_picture

    explicit_keys = given_keys(arguments.config, overrides)
    is_first_worker = placement is None or placement.rank == 0
    with compiling_ahead(config) if is_first_worker and not arguments.modules else nullcontext():
        train(config, arguments.out, placement, explicit_keys, draw_episode=episode_picture, plugins=arguments.modules)
