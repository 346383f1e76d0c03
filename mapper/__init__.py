"""From sensor readings to maps. This package imports nothing else of the project.

Start with `mapper.mapping`, whose `Mapper.update` calls the other parts in order:

- `sensors` describes cameras and lidars, and projects their readings into egocentric maps.
- `pose` corrects the odometry.
- `grid` holds the growing, layered map, and registers egocentric maps into it.
- `anticipation` and `completion` predict the cells that have not been observed.

Beside these, `recordings` maps recorded depth images and laser scans, and `io` reads and writes files.
"""

from __future__ import annotations

import importlib
from typing import Any

_MODULE_OF_NAME = {
    "BagTopics": "mapper.recordings.bags.log",
    "Camera": "mapper.sensors.camera",
    "Floor": "mapper.recordings.floor",
    "Intrinsics": "mapper.sensors.intrinsics",
    "Lidar": "mapper.sensors.lidar",
    "MapBuilder": "mapper.recordings.builder",
    "OccupancyMap": "mapper.grid.occupancy",
    "map_recording": "mapper.recordings.pipeline",
}
__all__ = list(_MODULE_OF_NAME)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the command line can import `mapper.errors` without delay."""
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module 'mapper' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF_NAME[name]), name)
