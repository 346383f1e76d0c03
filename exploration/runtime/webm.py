"""WebM videos, which browsers play."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mapper.errors import InputError

_STDERR_LOCK = threading.Lock()


class WebmWriter:
    def __init__(self, frame_rate: float) -> None:
        # OpenCV takes a "%" in a path for a pattern, and on Windows cannot open one with accents.
        self._scratch, self._frame_rate = tempfile.TemporaryDirectory(), frame_rate
        self._path = Path(self._scratch.name, "video.webm")
        self._video: cv2.VideoWriter | None = None

    def add(self, rgb: np.ndarray) -> None:
        if self._video is None:
            with _quietly():
                codec, size = cv2.VideoWriter.fourcc(*"VP80"), (rgb.shape[1], rgb.shape[0])
                self._video = cv2.VideoWriter(str(self._path), codec, self._frame_rate, size)
            if not self._video.isOpened():
                raise InputError(
                    "This OpenCV cannot write WebM. Install opencv-python-headless from PyPI, or do without videos."
                )
        self._video.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def finish(self) -> bytes:
        assert self._video is not None
        self._video.release()
        with self._scratch:
            return self._path.read_bytes()


@contextmanager
def _quietly() -> Iterator[None]:
    """OpenCV prints that the codec's tag "is not supported", since WebM has no tags, and then uses it."""
    with _STDERR_LOCK, Path(os.devnull).open("wb") as nowhere:
        before = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(before, 2)
            os.close(before)
