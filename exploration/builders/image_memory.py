"""Estimate the memory that a config's camera images need, and refuse a config whose images cannot fit."""

from __future__ import annotations

from yacs.config import CfgNode

from exploration.runtime.memory import address_space_left, available_bytes
from mapper.errors import InputError

#: The bytes per pixel of each kind of image.
_PIXEL_BYTES = {"depth": 4, "rgb": 3, "semantic": 1}
#: When an episode ends, a rollout holds the frame before, the last one, and the next episode's first.
_FRAMES_HELD = 3


def image_bytes(config: CfgNode, environments: int, sensors: frozenset[str] = frozenset()) -> int:
    """Return the least memory that one process needs for the camera images of so many environments.

    Args:
        config: Gives the camera, and the number of robots in each environment.
        environments: How many environments the process steps together.
        sensors: The images that the agent needs beside those of ENV.SENSORS.
    """
    if config.ENV.RANGE_SENSOR == "lidar":
        return 0
    pixel_bytes = sum(_PIXEL_BYTES.get(name, 0) for name in {"depth", *sensors, *config.ENV.SENSORS})
    num_robots = environments * config.ENV.NUM_AGENTS
    return _FRAMES_HELD * num_robots * config.CAMERA.WIDTH * config.CAMERA.HEIGHT * pixel_bytes


def check_images_fit(config: CfgNode, environments: int, processes: int, sensors: frozenset[str] = frozenset()) -> None:
    """Raise an InputError if the camera images of `processes` on this machine cannot fit into its memory.

    Linux grants more memory than it has, and later kills the process without a word, so this must be foreseen.

    Args:
        config: Gives the camera, and the number of robots in each environment.
        environments: How many environments each process steps together.
        processes: How many such processes run on this machine.
        sensors: The images that the agent needs beside those of ENV.SENSORS.
    """

    def check_fits(needed_bytes: int, free_bytes: int | None) -> None:
        if free_bytes is None or needed_bytes <= free_bytes:
            return
        robots = f"{environments * config.ENV.NUM_AGENTS} robots"
        if processes > 1:
            robots += f" in each of {processes} workers"
        raise InputError(
            f"Not enough memory: {config.CAMERA.WIDTH} × {config.CAMERA.HEIGHT} images for {robots} need at least "
            f"{needed_bytes / 1e9:,.1f} GB, and {free_bytes / 1e9:,.1f} GB are available. "
            "Lower ENV.NUM_ENVS, --workers, or CAMERA.WIDTH and CAMERA.HEIGHT."
        )

    process_bytes = image_bytes(config, environments, sensors)
    check_fits(process_bytes * processes, available_bytes())
    check_fits(process_bytes, address_space_left())
