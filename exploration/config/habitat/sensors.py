"""Working out the camera and the noise from a Habitat config."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from exploration.config.habitat.reading import SettingsReader
from exploration.config.habitat.table import SIMULATOR, TASK
from exploration.config.values import parse_scalar

#: This project's name for each of Habitat's image sensors that a policy can read.
IMAGE_SENSORS = {"RGB_SENSOR": "rgb", "DEPTH_SENSOR": "depth"}
#: Habitat's default position of a camera on the robot, in metres: to the right, up, and backwards.
_DEFAULT_POSITION = [0, 1.25, 0]


def camera_keys(settings: SettingsReader, images: Sequence[str]) -> dict[str, Any]:
    """Return the CAMERA keys for an agent that reads `images`, which are "rgb" and "depth".

    Habitat has a sensor for each image, and this project has one camera, so the sensors in use must agree. An agent
    that reads no image gets the depth sensor's camera.
    """
    cameras = [_keys_of_sensor(settings, image) for image in images or ["depth"]]
    if any(camera != cameras[0] for camera in cameras):
        settings.unsupported.append("an RGB_SENSOR and a DEPTH_SENSOR of different sizes, views or positions")
    return cameras[0]


def _keys_of_sensor(settings: SettingsReader, image: str) -> dict[str, Any]:
    """Return the CAMERA keys that describe Habitat's sensor for one image."""
    section = f"{SIMULATOR}{image.upper()}_SENSOR."
    position = settings.get(section + "POSITION", _DEFAULT_POSITION)
    is_complete = len(position) == len(_DEFAULT_POSITION)
    right, up, back = position if is_complete else _DEFAULT_POSITION
    if not (is_complete and _is_zero(right) and _is_zero(back)):
        settings.unsupported.append(f"{section}POSITION other than above the robot's middle")
    return {
        "CAMERA.WIDTH": settings.get(section + "WIDTH", 1),
        "CAMERA.HEIGHT": settings.get(section + "HEIGHT", 1),
        "CAMERA.HFOV_DEG": settings.get(section + "HFOV", 90.0),
        "CAMERA.MOUNT_HEIGHT_M": str(up),
        "CAMERA.PITCH_DOWN_DEG": _pitch_down_deg(settings, section + "ORIENTATION"),
    }


def _pitch_down_deg(settings: SettingsReader, name: str) -> float:
    """Return the tilt of a sensor whose orientation, in radians upwards, to the left and around, is this setting."""
    try:
        pitch_up, yaw, roll = (parse_scalar(float, angle) for angle in settings.get(name, [0, 0, 0]))
    except ValueError:
        settings.unsupported.append(f"{name} other than three angles")
        return 0.0
    if yaw or roll:
        settings.unsupported.append(f"{name} other than a tilt up or down")
    return -math.degrees(pitch_up) if pitch_up else 0.0


def _is_zero(written: object) -> bool:
    """Return whether a list's item, which may be any text, is written like 0, 0.0 or -0."""
    return not str(written).strip("0.-")


def has_noisy_odometry(settings: SettingsReader) -> bool:
    """Return whether the config's task has OccupancyAnticipation's noisy pose sensor."""
    return "NOISY_POSE_SENSOR" in settings.get(TASK + "SENSORS", [])


def noise_keys(settings: SettingsReader) -> dict[str, Any]:
    """Return the keys for the noise of the wheels, the odometry and the RGB images."""
    noisy_wheels = settings.get(SIMULATOR + "ACTION_SPACE_CONFIG", "v0") == "pyrobotnoisy"
    noisy_odometry = has_noisy_odometry(settings)
    keys: dict[str, Any] = {"ENV.NOISE": "none"}
    if noisy_wheels or noisy_odometry:
        multiplier = settings.get(SIMULATOR + "NOISE_MODEL.NOISE_MULTIPLIER", 1.0)
        keys["ENV.NOISE"] = "locobot"
        keys["NOISE.ACTUATION"] = multiplier if noisy_wheels else 0.0
        keys["NOISE.ODOMETRY"] = 1.0 if noisy_odometry else 0.0
    noisy_rgb = settings.get(SIMULATOR + "RGB_SENSOR.NOISE_MODEL", "None") != "None"
    intensity = settings.get(SIMULATOR + "RGB_SENSOR.NOISE_MODEL_KWARGS.intensity_constant", 0.2)
    keys["NOISE.RGB"] = intensity if noisy_rgb else 0.0
    return keys
