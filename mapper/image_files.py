"""Reading image files."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np


def decode_image(path: Path) -> np.ndarray | None:
    """The pixels as stored, or None if the file is not a whole image. `cv2.imread` fails on some Unicode paths."""
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return None
