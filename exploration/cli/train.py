"""Train an agent; the same command again resumes the run."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.distributed.launcher import LOST_STATUS, WorkerLost, check_worker_count, follow_launcher, launch
from exploration.distributed.placement import find_placement
from exploration.runtime.memory import check_images_fit

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a YAML file, or the name of a shipped config")
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the run's folder")
    parser.add_argument("--workers", type=int, metavar="N", help="processes to train with on this machine (1)")


def run(arguments: Namespace) -> int:
    from exploration.config.loader import given_keys, load_config

    count = arguments.workers
    check_worker_count(count)
    place, launched = find_placement(), follow_launcher()
    if place is None and (count or 1) > 1:
        return launch(arguments.words, count)
    if place is not None and count not in (None, place.size):
        logger.warning("The launcher has started %d workers, so --workers %d has no effect.", place.size, count)
    if place is not None and place.rank:
        arguments.console.setLevel(logging.ERROR)  # it has its log file
    config = load_config(arguments.config, arguments.overrides)
    from exploration.builders.environments import backend_offers

    if backend_offers(config).scenes:
        # Of another launcher's workers, it is not known how many share this machine.
        check_images_fit(config, config.ENV.NUM_ENVS, processes=count if launched else 1)
    from exploration.training.run import train
    from exploration.viz.canvas import episode_picture

    try:
        train(
            config,
            arguments.out,
            place,
            given_keys(arguments.config, arguments.overrides),
            draw_episode=episode_picture,
        )
    except WorkerLost as error:
        if not launched:  # our own launcher shows the cause
            logger.error("%s", error)
        return LOST_STATUS
    return 0
