"""An episode as a WebM video, which browsers play, and as an animated GIF."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from exploration.evaluation.recording import Recording
from exploration.runtime.webm import WebmWriter
from exploration.viz.canvas import Canvas
from exploration.viz.palette import (
    CELL_COLOURS,
    DEPTH_RGB,
    GREY,
    OBJECT_COLOURS,
    OVERLAY_COLOURS,
    ROBOT_COLOURS,
    SAND,
    WHITE,
    rgb,
)
from exploration.viz.video_frames import FrameRenderer, step_caption

#: The frame rate is chosen, within its limits, so that a video lasts about this long.
_TARGET_SECONDS = 20
_MIN_FRAME_RATE = 8
_MAX_FRAME_RATE = 30
_LAST_FRAME_SECONDS = 1.5
_MAX_GIF_FRAMES = 125
_GIF_FRAME_MS = 100
_DISTINCT_OBJECT_COLOURS = 20  # They repeat after these.


def write_videos(recording: Recording, by_step: Mapping[str, np.ndarray], title: str, folder: Path) -> None:
    """Write video.webm, which has a frame for every snapshot, and video.gif, which may have fewer.

    Args:
        recording: the episode's recording.
        by_step: the episode's metrics at each step, for the captions.
        title: the text in the upper left corner.
        folder: where the files go.
    """
    snapshots = recording.snapshots
    renderer = FrameRenderer(recording, Canvas.around(recording), title)
    frame_rate = int(np.clip(len(snapshots) // _TARGET_SECONDS, _MIN_FRAME_RATE, _MAX_FRAME_RATE))
    video = WebmWriter(frame_rate)
    gif_palette = _gif_palette(has_rgb_camera=snapshots[0].has_rgb)
    gif_stride = math.ceil(len(snapshots) / _MAX_GIF_FRAMES)
    gif_frames = []

    for index, snapshot in enumerate(snapshots):
        frame = renderer.draw(snapshot, step_caption(by_step, snapshot.step))
        is_last = index == len(snapshots) - 1
        repeats = round(_LAST_FRAME_SECONDS * frame_rate) if is_last else 1
        for _ in range(repeats):
            video.add(frame)
        if is_last or index % gif_stride == 0:
            gif_frames.append(Image.fromarray(frame).quantize(palette=gif_palette, dither=Image.Dither.NONE))

    (folder / "video.webm").write_bytes(video.finish())
    first_frame, *later_frames = gif_frames
    durations_ms = [_GIF_FRAME_MS] * len(later_frames) + [round(1000 * _LAST_FRAME_SECONDS)]
    first_frame.save(folder / "video.gif", save_all=True, append_images=later_frames, duration=durations_ms, loop=0)


def _gif_palette(has_rgb_camera: bool) -> Image.Image:
    """Return one palette for all frames, so that nothing flickers and only the pixels that change are stored."""
    map_colours = rgb(*CELL_COLOURS.values(), *OVERLAY_COLOURS.values())
    robots_and_objects = rgb(*ROBOT_COLOURS[1:], *OBJECT_COLOURS[:_DISTINCT_OBJECT_COLOURS])
    # Smoothed edges blend a colour with white, and the heat map blends its colour with the floor's.
    edge_blends = [(map_colours * opacity + 255 * (1 - opacity)).round() for opacity in (0.3, 0.65)]
    floors = rgb(GREY, WHITE, SAND)
    heat = rgb(OVERLAY_COLOURS["goal heat map"])
    heat_blends = [floors * (1 - opacity) + heat * opacity for opacity in np.linspace(0.1, 0.8, 8)]
    greys = np.linspace(0, 255, 12).repeat(3).reshape(-1, 3)
    if has_rgb_camera:
        levels = np.linspace(20, 235, 5)
        camera_colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    else:
        camera_colours = DEPTH_RGB[20:240:2]

    colours = np.concatenate([map_colours, robots_and_objects, *edge_blends, *heat_blends, greys, camera_colours])
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours.astype(np.uint8).tobytes())
    return palette
