"""Small copies of what the robots see and plan, for the snapshots of a recording."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exploration.agents.acting import Decision
from exploration.evaluation.ray_views import draw_rays
from exploration.evaluation.recording import HEAT_SIDE_M, HEAT_WEIGHT
from exploration.rollout.loop import StepContext
from mapper.frames import from_frame
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN
from mapper.kernels import kernel
from policies.networks.thumbnails import inverse_depth, sample_pixels

_MAX_THUMBNAIL_PIXELS = 64
_MIN_THUMBNAIL_PIXELS = 8
_MAX_PLAN_POINTS = 40  # not counting the path's end
_MAX_HEAT_GOALS = 64
_OCCUPIED_CHANNEL, _EXPLORED_CHANNEL = range(2)  # of an egocentric map


class Route(NamedTuple):
    """Where a robot means to go, in metres in the frame of the scene's grid.

    Attributes:
        goal: the goal (x, y), or NaN if there is none.
        plan: a few points [point, (x, y)] along what is left of the path there.
    """

    goal: np.ndarray
    plan: np.ndarray


def camera_thumbnails(context: StepContext, rows: np.ndarray) -> np.ndarray:
    """Return small uint8 images for `rows`: RGB [robot, y, x, 3] if that is rendered, or else inverse depth."""
    if "rgb" in context.observation:
        images = context.observation["rgb"]
        y, x = _thumbnail_pixels(images.shape[1:3])
        return images[rows[:, None, None], y[:, None], x]
    images = context.observation["depth"]
    y, x = _thumbnail_pixels(images.shape[1:3])
    return inverse_depth(images, rows, y, x)


def egocentric_classes(context: StepContext, rows: np.ndarray) -> np.ndarray:
    """Return the classes of the egocentric maps of `rows`, [robot, cells, cells]. Without maps, `cells` is 0."""
    update = context.perceived
    maps = context.state.maps
    if update is None or maps is None:
        return np.zeros((len(rows), 0, 0), np.uint8)
    if maps.rays and update.anticipation is None:
        return draw_rays(maps.rays.values(), rows, update.frame.groups[0].projector)
    observed = update.projection[rows] if update.visible is None else update.visible[rows]
    predicted = observed if update.anticipation is None else update.anticipation[rows]
    threshold = np.float32(maps.grids.level / 255)
    return _classify(observed, predicted, threshold)


def planned_routes(decision: Decision | None, rows: np.ndarray, starts: np.ndarray) -> list[Route]:
    """Return the route of each of `rows`.

    Args:
        decision: the agent's last decision, or None at the start of an episode.
        rows: the robots' rows in the batch.
        starts: the pose of each row's episode frame in the frame of the scene's grid, [batch, (x, y, yaw)].
    """
    if decision is None or decision.plans is None:
        return [Route(goal=np.full(2, np.nan), plan=np.zeros((0, 2)))] * len(rows)
    plans = decision.plans
    points, counts = _goals_and_thinned_paths(rows, plans.goals, plans.paths.packed, plans.aims)
    points = from_frame(starts[rows, None], points)
    routes = []
    for robot_points, count in zip(points, counts.tolist()):
        used_points = robot_points[:count].copy()  # A view would keep the whole batch's points alive.
        routes.append(Route(goal=used_points[0], plan=used_points[1:]))
    return routes


def likeliest_goals(heat: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the heaviest rows of a global policy's heat map, the heaviest last, in the frame of the scene's grid.

    Args:
        heat: [goal, (x, y, side_m, weight)] in the episode frame.
        start: the pose of the episode frame in the frame of the scene's grid.
    """
    heaviest = heat.take(heat[:, HEAT_WEIGHT].argsort()[-_MAX_HEAT_GOALS:], axis=0).astype(float, copy=False)
    heaviest[:, :HEAT_SIDE_M] = from_frame(start, heaviest)
    return heaviest


@functools.cache
def _thumbnail_pixels(image_shape: tuple[int, ...]) -> Sequence[np.ndarray]:
    """Return the rows and the columns of an image that its thumbnail takes."""
    scale = min(_MAX_THUMBNAIL_PIXELS / max(image_shape), 1)
    thumbnail_shape = [max(round(side * scale), _MIN_THUMBNAIL_PIXELS) for side in image_shape]
    return sample_pixels(image_shape, thumbnail_shape)


@kernel
def _goals_and_thinned_paths(
    rows: np.ndarray, goals: np.ndarray, paths: Sequence[np.ndarray], next_waypoints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return points [robot, point, (x, y)], and how many of them each robot uses.

    A robot's first point is its goal. The others are evenly spaced along the rest of its path, up to the very end.
    """
    points = np.zeros((len(rows), _MAX_PLAN_POINTS + 2, 2))
    counts = np.ones(len(rows), np.int64)
    for robot, row in enumerate(rows):
        for axis in range(2):
            points[robot, 0, axis] = goals[row, axis]
        path = paths[row][next_waypoints[row] :]
        if len(path) == 0:
            continue
        spacing = len(path) // _MAX_PLAN_POINTS + 1
        for position in range(0, len(path) + spacing, spacing):
            waypoint = min(position, len(path) - 1)
            for axis in range(2):
                points[robot, counts[robot], axis] = path[waypoint, axis]
            counts[robot] += 1
    return points, counts


@kernel
def _classify(observed: np.ndarray, predicted: np.ndarray, threshold: np.float32) -> np.ndarray:
    """Return the classes [robot, y, x] of egocentric maps [robot, (occupied, explored), y, x].

    What was observed overrules what was predicted. The loop has unsigned indices and no branch, to be vectorised.
    """
    num_robots, _, height, width = observed.shape
    all_classes = np.empty((num_robots, height, width), np.uint8)
    for robot in range(num_robots):
        observation = observed[robot]
        prediction = predicted[robot]
        classes = all_classes[robot]
        for y in range(np.uint64(height)):
            for x in range(np.uint64(width)):
                observed_class = OCCUPIED if observation[_OCCUPIED_CHANNEL, y, x] >= threshold else FREE
                is_predicted_occupied = prediction[_OCCUPIED_CHANNEL, y, x] >= threshold
                predicted_class = PREDICTED_OCCUPIED if is_predicted_occupied else PREDICTED_FREE
                cell_class = predicted_class if prediction[_EXPLORED_CHANNEL, y, x] >= threshold else UNKNOWN
                classes[y, x] = observed_class if observation[_EXPLORED_CHANNEL, y, x] >= threshold else cell_class
    return all_classes
