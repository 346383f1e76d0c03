"""Sensors to maps: projection, anticipation, pose correction, registration, the growing grid and map files."""

from __future__ import annotations

import importlib
from typing import Any

_MODULES = {
    "Camera": "mapper.sensors.camera",
    "Floor": "mapper.recordings.floor",
    "Intrinsics": "mapper.sensors.intrinsics",
    "Lidar": "mapper.sensors.lidar",
    "MapBuilder": "mapper.recordings.builder",
    "OccupancyMap": "mapper.grid.occupancy",
    "map_recording": "mapper.recordings.builder",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `mapper.errors` alone costs the command line nothing."""
    if name not in _MODULES:
        raise AttributeError(f"module 'mapper' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
