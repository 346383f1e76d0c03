"""One frame of a video: camera, egocentric map and growing map, with a caption, a legend and a scale bar."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from exploration.evaluation.recording import LAST_PLAIN_CLASS, Recording, Snapshot
from exploration.viz.canvas import Canvas, Picture
from exploration.viz.palette import CELL_RGB, CELLS, DEPTH_RGB, INK, MARKS, OBJECTS, PAPER, cell_names, robot_colours
from mapper.frames import from_frame

SIZE = (960, 544)
# Boxes are (left, top, width, height).
_CAMERA, _EGO, _MAP = (14, 62, 200, 200), (14, 290, 200, 200), (228, 42, 718, 448)
_LEGEND_TOP, _MUTED = 498, "#555555"
_ARROW = np.array([[10, 0], [-6, 6], [-3, 0], [-6, -6]])
_STAR = np.array([(1 - 0.55 * (n % 2)) * np.array([np.sin(n * np.pi / 5), np.cos(n * np.pi / 5)]) for n in range(10)])
_RING = np.column_stack([np.cos(np.linspace(0, 2 * np.pi, 17)), np.sin(np.linspace(0, 2 * np.pi, 17))])
_VISIBLE_DRIFT_M, _ROBOTS_NAMED = 0.1, 4


class Screen:
    """Draws the snapshots of a recording in their order. The recording may still be growing."""

    def __init__(self, recording: Recording, canvas: Canvas, title: str) -> None:
        self._recording, self._canvas, self._title, self._applied = recording, canvas, title, 0
        self._labels: dict[int, None] = {}
        self._background: tuple[tuple[str, ...], np.ndarray] | None = None

    def draw(self, shot: Snapshot, caption: str) -> np.ndarray:
        """RGB [y, x, 3]."""
        if shot.step >= self._applied:
            self._canvas.apply(changes := np.concatenate(self._recording.changes[self._applied : shot.step + 1]))
            self._labels.update(
                dict.fromkeys(np.unique(changes[changes[:, 2] > LAST_PLAIN_CLASS, 2]) - LAST_PLAIN_CLASS)
            )
            self._applied = shot.step + 1
        picture, frame = self._canvas.picture(*_MAP[2:]), self._frame().copy()
        self._mark(picture, shot)
        _place(frame, picture.pixels, _MAP)
        _place(frame, shot.camera if shot.camera.ndim == 3 else DEPTH_RGB[shot.camera], _CAMERA, cv2.INTER_LINEAR)
        if shot.ego.size:
            _place(frame, CELL_RGB[shot.ego], _EGO)
        image = Image.fromarray(frame)
        pen = ImageDraw.Draw(image)
        pen.text((SIZE[0] - 14, 28), caption, INK, _font(15), "rs")
        _scale_bar(pen, picture.pixels_per_m)
        for place, label in enumerate(self._labels):
            left, top = _MAP[0] + 6, _MAP[1] + 6 + 17 * place
            pen.rectangle((left, top, left + 12, top + 12), OBJECTS[label - 1], "#888888")
            pen.text((left + 18, top + 6), self._recording.class_names[label - 1], INK, _font(12), "lm")
        return np.asarray(image)

    def _mark(self, picture: Picture, shot: Snapshot) -> None:
        poses, pixel_m = np.array(self._recording.poses[: shot.step + 1]), 1 / picture.pixels_per_m
        if len(shot.heat):
            picture.heat(shot.heat, MARKS["goal heat map"])
        colours = robot_colours(poses.shape[1]).values()
        for (true, estimated), colour in zip(poses.transpose(1, 2, 0, 3), colours):
            if drifts(poses):
                picture.line(estimated, MARKS["estimated path"])
                picture.polygon(from_frame(estimated[-1], _ARROW * pixel_m), MARKS["estimated path"])
            picture.line(true, colour)
        if np.isfinite(shot.goal).all():
            picture.line(np.vstack([poses[-1, 0, 1, :2], shot.plan]), MARKS["goal and plan"])
            picture.line(shot.goal + 6 * pixel_m * _RING, MARKS["goal and plan"], 2)
        for target in self._recording.targets:
            picture.polygon(target + 11 * pixel_m * _STAR, INK)
        for pose, colour in zip(poses[-1, :, 0], colours):
            picture.polygon(from_frame(pose, 1.35 * _ARROW * pixel_m), INK)
            picture.polygon(from_frame(pose, _ARROW * pixel_m), colour)

    def _frame(self) -> np.ndarray:
        """All that stays, drawn again only if the legend gains an entry."""
        recording, shots = self._recording, self._recording.snapshots
        marks = {
            "estimated path": drifts(np.array(recording.poses[-1:])) or drifts(np.array(recording.poses[::20])),
            "goal and plan": len(shots[-1].plan) > 0,
            "goal heat map": len(shots[-1].heat) > 0,
        }
        guesses = any((shot.ego > 2).any() for shot in shots[:3] + shots[-3:])
        shown = [True, True, True, guesses, guesses, recording.mapped, recording.mapped, True, True]
        cells = {name: colour for name, colour, on in zip(cell_names(recording.mapped), CELLS.values(), shown) if on}
        robots = list(robot_colours(len(recording.poses[0])).items())[:_ROBOTS_NAMED]
        lines = {**dict(robots), **{name: MARKS[name] for name, on in marks.items() if on}}
        if self._background is None or not {*cells, *lines} <= {*self._background[0]}:
            self._background = (*cells, *lines), self._drawn_frame(cells, lines)
        return self._background[1]

    def _drawn_frame(self, cells: Mapping[str, str], lines: Mapping[str, str]) -> np.ndarray:
        image, first = Image.new("RGB", SIZE, PAPER), self._recording.snapshots[0]
        pen, title = ImageDraw.Draw(image), self._title.encode(errors="replace").decode()
        pen.text((14, 28), title if len(title) < 46 else f"…{title[-44:]}", INK, _font(15, "-Bold"), "ls")
        pen.text((_CAMERA[0], _CAMERA[1] - 6), "camera" if first.camera.ndim == 3 else "depth", _MUTED, _font(13), "ls")
        if first.ego.size:
            pen.text((_EGO[0], _EGO[1] - 6), "egocentric map", _MUTED, _font(13), "ls")
        for top, entries in ((_LEGEND_TOP, cells), (_LEGEND_TOP + 21, lines)):
            left = 14.0
            for name, colour in entries.items():
                if entries is cells or name == "goal heat map":
                    pen.rectangle((left, top + 2, left + 13, top + 15), colour, "#888888")
                else:
                    pen.line((left, top + 9, left + 13, top + 9), colour, 3)
                pen.text((left + 19, top + 9), name, INK, _font(12), "lm")
                left += 31 + pen.textlength(name, _font(12))
        if len(self._recording.targets):
            pen.text((left, _LEGEND_TOP + 30), f"★ {self._recording.wanted}", INK, _font(12), "lm")
        return np.asarray(image)


def caption_of(by_step: Mapping[str, np.ndarray], step: int) -> str:
    if "distance_to_goal_m" in by_step:
        headline = f"{by_step['distance_to_goal_m'][step]:.1f} m to go"
    else:
        headline = f"coverage {by_step['coverage'][step]:.0%}"
    return f"step {step}  ·  {by_step['path_m'][step]:.0f} m travelled  ·  {headline}"


def scale_bar_m(longest_m: float) -> float:
    """The round length that is nearest below."""
    power = 10 ** np.floor(np.log10(longest_m))
    return float(max(factor * power for factor in (1, 2, 5) if factor * power <= longest_m))


def _scale_bar(pen: ImageDraw.ImageDraw, pixels_per_m: float) -> None:
    length_m, right, middle = scale_bar_m(150 / pixels_per_m), SIZE[0] - 14, _LEGEND_TOP + 30
    left = right - length_m * pixels_per_m
    pen.line((left, middle - 4, left, middle + 1, right, middle + 1, right, middle - 4), INK, 2)
    pen.text((left - 7, middle), f"{length_m:g} m", INK, _font(12), "rm")


def drifts(poses: np.ndarray) -> bool:
    return bool(np.abs(poses[..., 0, :2] - poses[..., 1, :2]).max() > _VISIBLE_DRIFT_M)


def _place(frame: np.ndarray, image: np.ndarray, box: tuple[int, ...], how: int = cv2.INTER_NEAREST_EXACT) -> None:
    left, top, width, height = box
    scale = min(width / image.shape[1], height / image.shape[0])
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    frame[top : top + size[1], left : left + size[0]] = cv2.resize(image, size, interpolation=how)


@functools.cache
def _font(pixels: int, style: str = "") -> ImageFont.FreeTypeFont:
    """Matplotlib's own, so that it is there on every system."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/DejaVuSans{style}.ttf"), pixels)
