"""An episode as a WebM video, which browsers play, and as a GIF."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from exploration.evaluation.recording import Recording
from exploration.viz.canvas import Canvas
from exploration.viz.palette import CELL_RGB, DEPTH_RGB, GREY, MARKS, PAPER, SAND, rgb
from exploration.viz.screen import SIZE, Screen, caption_of
from mapper.errors import InputError

_USUAL_SECONDS, _FRAME_RATES, _LAST_FRAME_SECONDS = 20, (8, 30), 1.5
_GIF_FRAMES, _GIF_FRAME_MS = 125, 100
_STDERR_LOCK = threading.Lock()


def write_videos(recording: Recording, by_step: Mapping[str, np.ndarray], title: str, folder: Path) -> None:
    """video.webm has every snapshot, and video.gif fewer."""
    screen, shots, kept = Screen(recording, Canvas.around(recording), title), recording.snapshots, []
    rate = int(np.clip(len(shots) // _USUAL_SECONDS, *_FRAME_RATES))
    palette = _gif_palette(coloured_camera=shots[0].camera.ndim == 3)
    # OpenCV takes a "%" in a path for a pattern, and on Windows cannot open one with accents.
    with tempfile.TemporaryDirectory() as scratch:
        with _quietly():
            video = cv2.VideoWriter(f"{scratch}/video.webm", cv2.VideoWriter.fourcc(*"VP80"), rate, SIZE)
        if not video.isOpened():
            raise InputError(
                "This OpenCV cannot write WebM. Install opencv-python-headless from PyPI, or add --no-video."
            )
        for index, shot in enumerate(shots):
            frame, last = screen.draw(shot, caption_of(by_step, shot.step)), shot is shots[-1]
            for _ in range(round(_LAST_FRAME_SECONDS * rate) if last else 1):
                video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            if last or index % math.ceil(len(shots) / _GIF_FRAMES) == 0:
                kept.append(Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE))
        video.release()
        shutil.copyfile(f"{scratch}/video.webm", folder / "video.webm")
    durations = [_GIF_FRAME_MS] * (len(kept) - 1) + [round(1000 * _LAST_FRAME_SECONDS)]
    kept[0].save(folder / "video.gif", save_all=True, append_images=kept[1:], duration=durations, loop=0)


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


def _gif_palette(coloured_camera: bool) -> Image.Image:
    """One for all frames, so that nothing flickers and only what changes is stored."""
    own = np.concatenate([CELL_RGB, rgb(*MARKS.values())])
    tints = [(own * share + 255 * (1 - share)).round() for share in (0.3, 0.65)]
    heat = rgb(MARKS["goal heat map"])
    tints += [rgb(GREY, PAPER, SAND) * (1 - share) + heat * share for share in np.linspace(0.1, 0.8, 8)]
    cube = np.stack(np.meshgrid(*[np.linspace(20, 235, 5)] * 3), axis=-1).reshape(-1, 3)
    greys = np.linspace(0, 255, 12).repeat(3).reshape(-1, 3)
    palette = Image.new("P", (1, 1))
    colours = np.concatenate([own, *tints, greys, cube if coloured_camera else DEPTH_RGB[20:240:2]])
    palette.putpalette(colours.astype(np.uint8).tobytes())
    return palette
