"""Encoding of WebM videos, the format that every browser plays."""

from __future__ import annotations

import tempfile
from pathlib import Path

import cv2
import numpy as np

from mapper.errors import InputError


class WebmWriter:
    """Encodes frames as they come, so that a long video is never held in memory uncompressed.

    For each video, OpenCV prints a line saying that the tag 'VP80' "is not supported". The line is harmless, since WebM
    has no codec tags, and OpenCV has no setting that turns it off.

    Args:
        frame_rate: the frames per second at which the video plays.
    """

    def __init__(self, frame_rate: float) -> None:
        self._frame_rate = frame_rate
        # OpenCV writes to a path of ours, because it takes a "%" for a pattern and cannot open accents on Windows.
        self._scratch_folder = tempfile.TemporaryDirectory()
        self._path = Path(self._scratch_folder.name, "video.webm")
        self._video: cv2.VideoWriter | None = None

    def add(self, rgb: np.ndarray) -> None:
        """Append a frame, uint8 [height, width, 3]. The first frame sets the size of the video."""
        if self._video is None:
            height, width = rgb.shape[:2]
            codec = cv2.VideoWriter.fourcc(*"VP80")
            self._video = cv2.VideoWriter(str(self._path), codec, self._frame_rate, (width, height))
            if not self._video.isOpened():
                raise InputError(
                    "This OpenCV cannot write WebM. Install opencv-python-headless from PyPI, or do without videos."
                )
        self._video.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def finish(self) -> bytes:
        """End the video, which must have at least one frame, and return the content of its file."""
        assert self._video is not None
        self._video.release()
        with self._scratch_folder:
            return self._path.read_bytes()
