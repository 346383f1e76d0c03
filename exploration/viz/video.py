"""An episode as a WebM video, which browsers play, and as a GIF."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from exploration.evaluation.recording import Recording
from exploration.runtime.webm import WebmWriter
from exploration.viz.canvas import Canvas
from exploration.viz.palette import CELLS, DEPTH_RGB, GREY, MARKS, OBJECTS, PAPER, ROBOTS, SAND, rgb
from exploration.viz.screen import Screen, caption_of

_USUAL_SECONDS, _FRAME_RATES, _LAST_FRAME_SECONDS = 20, (8, 30), 1.5
_GIF_FRAMES, _GIF_FRAME_MS = 125, 100


def write_videos(recording: Recording, by_step: Mapping[str, np.ndarray], title: str, folder: Path) -> None:
    """video.webm has every snapshot, and video.gif fewer."""
    screen, shots, kept = Screen(recording, Canvas.around(recording), title), recording.snapshots, []
    rate = int(np.clip(len(shots) // _USUAL_SECONDS, *_FRAME_RATES))
    palette = _gif_palette(coloured_camera=shots[0].camera.ndim == 3)
    video = WebmWriter(rate)
    for index, shot in enumerate(shots):
        frame, last = screen.draw(shot, caption_of(by_step, shot.step)), shot is shots[-1]
        for _ in range(round(_LAST_FRAME_SECONDS * rate) if last else 1):
            video.add(frame)
        if last or index % math.ceil(len(shots) / _GIF_FRAMES) == 0:
            kept.append(Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE))
    (folder / "video.webm").write_bytes(video.finish())
    durations = [_GIF_FRAME_MS] * (len(kept) - 1) + [round(1000 * _LAST_FRAME_SECONDS)]
    kept[0].save(folder / "video.gif", save_all=True, append_images=kept[1:], duration=durations, loop=0)


def _gif_palette(coloured_camera: bool) -> Image.Image:
    """One for all frames, so that nothing flickers and only what changes is stored."""
    own = rgb(*CELLS.values(), *MARKS.values())
    tints = [(own * share + 255 * (1 - share)).round() for share in (0.3, 0.65)]
    heat = rgb(MARKS["goal heat map"])
    tints += [rgb(GREY, PAPER, SAND) * (1 - share) + heat * share for share in np.linspace(0.1, 0.8, 8)]
    cube = np.stack(np.meshgrid(*[np.linspace(20, 235, 5)] * 3), axis=-1).reshape(-1, 3)
    greys = np.linspace(0, 255, 12).repeat(3).reshape(-1, 3)
    palette = Image.new("P", (1, 1))
    colours = np.concatenate(
        [own, rgb(*ROBOTS[1:], *OBJECTS[:20]), *tints, greys, cube if coloured_camera else DEPTH_RGB[20:240:2]]
    )
    palette.putpalette(colours.astype(np.uint8).tobytes())
    return palette
