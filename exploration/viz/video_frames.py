"""The frames of an episode's video: camera, egocentric map and growing map, with a caption, legend and scale bar."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from exploration.evaluation.floor_panels import split_by_panel
from exploration.evaluation.recording import LAST_OCCUPANCY_CLASS, Recording, Snapshot
from exploration.metrics.map_confusion import CHANGE_CLASS
from exploration.metrics.scorer import ESTIMATED_POSE, TRUE_POSE
from exploration.viz.canvas import CROPPED_NOTE, Canvas
from exploration.viz.palette import (
    BLACK,
    CELL_COLOURS,
    CELL_RGB,
    DEPTH_RGB,
    OBJECT_COLOURS,
    OVERLAY_COLOURS,
    SWATCH_OUTLINE,
    WHITE,
    cell_names,
    robot_colours,
)
from exploration.viz.picture import Picture
from mapper.frames import from_frame
from mapper.grid.occupancy import PREDICTED_FREE


class _Box(NamedTuple):
    """A rectangle of the frame, in pixels."""

    left: int
    top: int
    width: int
    height: int


# The layout of a frame, in pixels.
_FRAME_WIDTH, _FRAME_HEIGHT = 960, 544
_MARGIN = 14
_TITLE_BASELINE = 28
_CAMERA_BOX = _Box(left=_MARGIN, top=62, width=200, height=200)
_EGO_MAP_BOX = _Box(left=_MARGIN, top=290, width=200, height=200)
_MAP_BOX = _Box(left=228, top=42, width=718, height=448)
_CELL_LEGEND_MIDDLE = 507
_OVERLAY_LEGEND_MIDDLE = 528
_OBJECT_LEGEND_LINE_HEIGHT = 17
_MAX_SCALE_BAR_LENGTH = 150

_PANEL_TITLE_COLOUR = "#555555"
_MAX_TITLE_CHARACTERS = 45
_MAX_ROBOTS_IN_LEGEND = 4
_VISIBLE_DRIFT_M = 0.1

# The outlines of the markers, [point, (x, y)]. The arrow is in pixels, and the others have a radius of 1.
_ARROW = np.array([[10, 0], [-6, 6], [-3, 0], [-6, -6]])
_STAR_ANGLES = np.arange(10) * np.pi / 5
_STAR = np.tile([1, 0.45], 5)[:, None] * np.column_stack([np.sin(_STAR_ANGLES), np.cos(_STAR_ANGLES)])
_RING_ANGLES = np.linspace(0, 2 * np.pi, 17)
_RING = np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
_STAR_RADIUS_PIXELS = 11
_GOAL_RADIUS_PIXELS = 6
_ARROW_OUTLINE_SCALE = 1.35


class FrameRenderer:
    """Draws the snapshots of a recording, which must be given in their order. The recording may still be growing.

    Args:
        recording: the episode's recording.
        canvas: a blank canvas, on which the map is painted as the snapshots advance.
        title: the text in the upper left corner.
    """

    def __init__(self, recording: Recording, canvas: Canvas, title: str) -> None:
        self._recording = recording
        self._canvas = canvas
        self._title = title
        self._next_step_to_paint = 0
        self._object_labels: list[int] = []  # in the order in which they appeared on the map
        self._background_pixels = np.zeros(0)
        self._names_in_legend: set[str] = set()

    def draw(self, snapshot: Snapshot, caption: str) -> np.ndarray:
        """Return the frame of a snapshot as RGB, uint8 [height, width, 3], with `caption` in its upper right corner."""
        self._paint_map_up_to(snapshot.step)
        picture = self._canvas.picture(_MAP_BOX.width, _MAP_BOX.height)
        self._draw_overlays(picture, snapshot)

        frame = self._background().copy()
        _paste(frame, picture.pixels, _MAP_BOX)
        camera_rgb = snapshot.camera if snapshot.has_rgb else DEPTH_RGB[snapshot.camera]
        _paste(frame, camera_rgb, _CAMERA_BOX, cv2.INTER_LINEAR)
        if snapshot.ego.size:
            _paste(frame, CELL_RGB[snapshot.ego], _EGO_MAP_BOX)

        image = Image.fromarray(frame)
        pen = ImageDraw.Draw(image)
        pen.text((_FRAME_WIDTH - _MARGIN, _TITLE_BASELINE), caption, BLACK, _font(15), anchor="rs")
        _draw_scale_bar(pen, picture.pixels_per_m)
        self._draw_object_legend(pen)
        if self._canvas.is_cropped:
            corner = (_MAP_BOX.left + _MAP_BOX.width - 6, _MAP_BOX.top + _MAP_BOX.height - 6)
            pen.text(corner, CROPPED_NOTE, BLACK, _font(12), anchor="rd", stroke_width=2, stroke_fill=WHITE)
        return np.asarray(image)

    def _paint_map_up_to(self, step: int) -> None:
        if step < self._next_step_to_paint:
            return
        changes = np.concatenate(self._recording.changes[self._next_step_to_paint : step + 1])
        self._canvas.apply(changes)
        self._next_step_to_paint = step + 1

        classes = changes[:, CHANGE_CLASS]
        labels = np.unique(classes[classes > LAST_OCCUPANCY_CLASS]) - LAST_OCCUPANCY_CLASS
        self._object_labels += [label for label in labels.tolist() if label not in self._object_labels]

    def _draw_overlays(self, picture: Picture, snapshot: Snapshot) -> None:
        """Draw the heat map, the paths, the plan, the targets and the robots, each on top of the one before."""
        poses = np.array(self._recording.poses[: snapshot.step + 1])  # [step, robot, (true, estimated), 3]
        colours = list(robot_colours(poses.shape[1]).values())
        pixel_m = 1 / picture.pixels_per_m

        if len(snapshot.heat):
            picture.heat_map(snapshot.heat, OVERLAY_COLOURS["goal heat map"])
        shows_estimates = has_visible_drift(poses)
        for robot, colour in enumerate(colours):
            if shows_estimates:
                estimated_path = poses[:, robot, ESTIMATED_POSE]
                for stretch in split_by_panel(estimated_path):
                    picture.line(stretch, OVERLAY_COLOURS["estimated path"])
                picture.polygon(from_frame(estimated_path[-1], _ARROW * pixel_m), OVERLAY_COLOURS["estimated path"])
            for stretch in split_by_panel(poses[:, robot, TRUE_POSE]):
                picture.line(stretch, colour)
        if np.isfinite(snapshot.goal).all():
            first_robot_position = poses[-1, 0, ESTIMATED_POSE, :2]
            picture.line(np.vstack([first_robot_position, snapshot.plan]), OVERLAY_COLOURS["goal and plan"])
            ring = snapshot.goal + _GOAL_RADIUS_PIXELS * pixel_m * _RING
            picture.line(ring, OVERLAY_COLOURS["goal and plan"], width_pixels=2)
        for target in self._recording.targets:
            picture.polygon(target + _STAR_RADIUS_PIXELS * pixel_m * _STAR, BLACK)
        for pose, colour in zip(poses[-1, :, TRUE_POSE], colours):
            picture.polygon(from_frame(pose, _ARROW_OUTLINE_SCALE * _ARROW * pixel_m), BLACK)
            picture.polygon(from_frame(pose, _ARROW * pixel_m), colour)

    def _draw_object_legend(self, pen: ImageDraw.ImageDraw) -> None:
        """Name the object classes that are on the map, in its upper left corner."""
        left = _MAP_BOX.left + 6
        top = _MAP_BOX.top + 6
        for label in self._object_labels:
            pen.rectangle((left, top, left + 12, top + 12), fill=OBJECT_COLOURS[label - 1], outline=SWATCH_OUTLINE)
            pen.text((left + 18, top + 6), self._recording.class_names[label - 1], BLACK, _font(12), anchor="lm")
            top += _OBJECT_LEGEND_LINE_HEIGHT

    def _background(self) -> np.ndarray:
        """Return all that stays the same from frame to frame. It is drawn again only if the legend gains an entry."""
        cell_entries = _cell_legend(self._recording)
        overlay_entries = _overlay_legend(self._recording)
        names = {*cell_entries, *overlay_entries}
        if not names.issubset(self._names_in_legend):
            self._names_in_legend = names
            self._background_pixels = self._draw_background(cell_entries, overlay_entries)
        return self._background_pixels

    def _draw_background(self, cell_entries: Mapping[str, str], overlay_entries: Mapping[str, str]) -> np.ndarray:
        image = Image.new("RGB", (_FRAME_WIDTH, _FRAME_HEIGHT), WHITE)
        pen = ImageDraw.Draw(image)
        pen.text((_MARGIN, _TITLE_BASELINE), _printable_title(self._title), BLACK, _font(15, bold=True), anchor="ls")

        first_snapshot = self._recording.snapshots[0]
        _draw_panel_title(pen, _CAMERA_BOX, "camera" if first_snapshot.has_rgb else "depth")
        if first_snapshot.ego.size:
            _draw_panel_title(pen, _EGO_MAP_BOX, "egocentric map")

        _draw_legend_row(pen, cell_entries, _CELL_LEGEND_MIDDLE, area_names=cell_entries.keys())
        row_end = _draw_legend_row(pen, overlay_entries, _OVERLAY_LEGEND_MIDDLE, area_names=["goal heat map"])
        if len(self._recording.targets):
            pen.text((row_end, _OVERLAY_LEGEND_MIDDLE), f"★ {self._recording.wanted}", BLACK, _font(12), anchor="lm")
        return np.asarray(image)


def step_caption(by_step: Mapping[str, np.ndarray], step: int) -> str:
    """Return a frame's caption: the step, the distance travelled, and the distance to the goal or the coverage."""
    if "distance_to_goal_m" in by_step:
        progress = f"{by_step['distance_to_goal_m'][step]:.1f} m to go"
    else:
        progress = f"coverage {by_step['coverage'][step]:.0%}"
    return f"step {step}  ·  {by_step['path_m'][step]:.0f} m travelled  ·  {progress}"


def scale_bar_m(longest_m: float) -> float:
    """Return the greatest length up to `longest_m` that is 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(longest_m))
    return float(max(factor * power for factor in (1, 2, 5) if factor * power <= longest_m))


def has_visible_drift(poses: np.ndarray) -> bool:
    """Return whether any estimate in `poses` [..., (true, estimated), 3] is far enough off to be drawn by itself."""
    errors_m = poses[..., TRUE_POSE, :2] - poses[..., ESTIMATED_POSE, :2]
    return bool(np.abs(errors_m).max() > _VISIBLE_DRIFT_M)


def _cell_legend(recording: Recording) -> dict[str, str]:
    """Return the colours of the cells that this agent's pictures can have, by their names."""
    # The legend is checked at every frame, so it looks at only a few snapshots.
    sampled_snapshots = recording.snapshots[:3] + recording.snapshots[-3:]
    left_out = []
    if not any((snapshot.ego >= PREDICTED_FREE).any() for snapshot in sampled_snapshots):
        left_out += ["anticipated free", "anticipated wall"]
    if not recording.mapped:
        left_out += ["wrongly free", "wrong wall"]
    entries = zip(cell_names(recording.mapped), CELL_COLOURS.values())
    return {name: colour for name, colour in entries if name not in left_out}


def _overlay_legend(recording: Recording) -> dict[str, str]:
    """Return the colours of the overlays that this agent's pictures have, by their names."""
    num_robots = len(recording.poses[0])
    entries = dict(list(robot_colours(num_robots).items())[:_MAX_ROBOTS_IN_LEGEND])
    sampled_poses = np.array(recording.poses[::20] + recording.poses[-1:])
    last_snapshot = recording.snapshots[-1]
    if has_visible_drift(sampled_poses):
        entries["estimated path"] = OVERLAY_COLOURS["estimated path"]
    if len(last_snapshot.plan):
        entries["goal and plan"] = OVERLAY_COLOURS["goal and plan"]
    if len(last_snapshot.heat):
        entries["goal heat map"] = OVERLAY_COLOURS["goal heat map"]
    return entries


def _draw_legend_row(
    pen: ImageDraw.ImageDraw, entries: Mapping[str, str], middle: int, area_names: Collection[str]
) -> float:
    """Draw colours and their names along the pixel row `middle`, and return the column at which they end.

    The entries in `area_names` are shown as squares, and the others as lines.
    """
    left = float(_MARGIN)
    for name, colour in entries.items():
        if name in area_names:
            pen.rectangle((left, middle - 7, left + 13, middle + 6), fill=colour, outline=SWATCH_OUTLINE)
        else:
            pen.line((left, middle, left + 13, middle), fill=colour, width=3)
        pen.text((left + 19, middle), name, BLACK, _font(12), anchor="lm")
        left += 31 + pen.textlength(name, _font(12))
    return left


def _draw_panel_title(pen: ImageDraw.ImageDraw, box: _Box, title: str) -> None:
    pen.text((box.left, box.top - 6), title, _PANEL_TITLE_COLOUR, _font(13), anchor="ls")


def _draw_scale_bar(pen: ImageDraw.ImageDraw, pixels_per_m: float) -> None:
    length_m = scale_bar_m(_MAX_SCALE_BAR_LENGTH / pixels_per_m)
    right = _FRAME_WIDTH - _MARGIN
    left = right - length_m * pixels_per_m
    top = _OVERLAY_LEGEND_MIDDLE - 4
    bottom = _OVERLAY_LEGEND_MIDDLE + 1
    pen.line([(left, top), (left, bottom), (right, bottom), (right, top)], fill=BLACK, width=2)
    pen.text((left - 7, _OVERLAY_LEGEND_MIDDLE), f"{length_m:g} m", BLACK, _font(12), anchor="rm")


def _printable_title(title: str) -> str:
    """Return the title without bytes that are not text, which a path may hold. A long one keeps only its end."""
    title = title.encode(errors="replace").decode()
    if len(title) <= _MAX_TITLE_CHARACTERS:
        return title
    return "…" + title[-(_MAX_TITLE_CHARACTERS - 1) :]


def _paste(frame: np.ndarray, image: np.ndarray, box: _Box, interpolation: int = cv2.INTER_NEAREST_EXACT) -> None:
    """Put an image into the upper left corner of a box of the frame, as large as fits."""
    image_height, image_width = image.shape[:2]
    scale = min(box.width / image_width, box.height / image_height)
    width = max(round(image_width * scale), 1)
    height = max(round(image_height * scale), 1)
    resized = cv2.resize(image, (width, height), interpolation=interpolation)
    frame[box.top : box.top + height, box.left : box.left + width] = resized


@functools.cache
def _font(size_pixels: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Return the font that comes with Matplotlib, since that is there on every system."""
    file_name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", file_name), size_pixels)
