"""A check of Habitat against the embedded simulator: what ours sees and does from the poses of a walk in Habitat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from yacs.config import CfgNode

from exploration.builders.environments import BACKENDS, build_camera
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.habitat_files import needs_copy
from exploration.envs.datasets.layouts import LayoutCache, standing_place
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.records import Start
from exploration.evaluation.backend_walks import IMAGE_PERIOD, ROW, ROWS, Walk, distance_field, walking_config
from exploration.sim.layout import Layout
from exploration.sim.mesh_rendering.drawable import DrawableMesh, make_drawable
from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.sensors.renderer import FloorPlanRenderer, Rendering
from mapper.frames import wrap
from mapper.robot import FORWARD

_SAME_DEPTH_M = 0.01
_DISTANCE_LIMIT = 0.03
#: A navigation mesh rounds heights to 0.2 m, and so cuts across the turn of a staircase. That saves about 0.5 m.
_DISTANCE_LIMIT_WITH_STAIRS = 0.05


class Finding(NamedTuple):
    """One measured difference between the two simulators.

    Attributes:
        what: the quantity, its unit, and how it was summarised over the steps.
        value: the measured difference. It is NaN if the walks had nothing to compare.
        limit: the largest difference that is acceptable.
    """

    what: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        """Whether the difference is within its limit."""
        return bool(self.value <= self.limit)


class Views(NamedTuple):
    """The embedded simulator's images from Habitat's cameras, in the shapes that a `Walk` has."""

    depth: np.ndarray
    rgb: np.ndarray
    semantic: np.ndarray


def compare_walks(config: CfgNode, scene: SceneSource, walks: Sequence[Walk]) -> dict[str, Finding]:
    """Return how the simulators differ along the walks of a scene's first episodes.

    The keys are "depth", "position", "heading" and "distance". "rgb" is there if the walks have colours, and "labels"
    if either simulator saw something that has one.
    """
    config = walking_config(config)
    episodes = [Episode(scene, number, config.SEED) for number in range(len(walks))]
    cache = LayoutCache(config.ROBOT.RADIUS_M)
    layouts = [cache.load(ROW, episode) for episode in episodes]
    step_errors = np.concatenate([_step_errors(config, *each) for each in zip(episodes, layouts, walks)])
    is_forward = np.concatenate([walk.actions for walk in walks]) == FORWARD
    distance_errors = np.concatenate([_distance_errors(layout, walk) for layout, walk in zip(layouts, walks)])
    error_x, error_y, error_yaw = step_errors.T
    position_m = float(np.nanpercentile(np.hypot(error_x, error_y)[is_forward], 90))
    heading_deg = float(np.degrees(np.nanmax(np.abs(wrap(error_yaw)))))
    distance_limit = _DISTANCE_LIMIT if len(layouts[0].floors) == 1 else _DISTANCE_LIMIT_WITH_STAIRS
    return {
        **_image_findings(embedded_views(config, scene, layouts, walks), walks),
        "position": Finding("position after a step forward, m (90th percentile)", position_m, limit=0.06),
        "heading": Finding("heading after a step, degrees (largest)", heading_deg, limit=0.1),
        "distance": Finding("way to the goal, share (median)", float(np.median(distance_errors)), distance_limit),
    }


def embedded_views(config: CfgNode, scene: SceneSource, layouts: Sequence[Layout], walks: Sequence[Walk]) -> Views:
    """Render the frames of some walks, each in its layout, from exactly where Habitat's camera was."""
    drawable = None if layouts[0].region is None else _drawable_in_habitats_light(scene)
    frames = [frame for layout, walk in zip(layouts, walks) for frame in _frames(config, drawable, layout, walk)]
    return Views(
        depth=np.array([frame.columns[ROW].T for frame in frames]),
        rgb=np.array([frame.images["rgb"][ROW] for frame in frames if frame.images]),
        semantic=np.array([frame.images["semantic"][ROW] for frame in frames if frame.images]),
    )


def _image_findings(ours: Views, walks: Sequence[Walk]) -> dict[str, Finding]:
    depth_m = np.concatenate([walk.depth for walk in walks])
    wrong_depths = np.abs(ours.depth - depth_m) > _SAME_DEPTH_M
    findings = {"depth": Finding(f"depth by over {_SAME_DEPTH_M} m, share of pixels", wrong_depths.mean(), limit=0.02)}
    if walks[0].rgb.size:
        errors = np.abs(ours.rgb.astype(int) - np.concatenate([walk.rgb for walk in walks]))
        findings["rgb"] = Finding("RGB, levels of 255 (mean)", errors.mean(), limit=10)
    if walks[0].semantic.size:
        # Ours has no labels where it has no depth.
        labels = np.concatenate([walk.semantic for walk in walks]) * (depth_m > 0)
        is_labelled = (ours.semantic > 0) | (labels > 0)
        if is_labelled.any():
            share = (ours.semantic != labels)[is_labelled].mean()
            findings["labels"] = Finding("labels, share of the pixels that have one", share, limit=0.02)
    return findings


def _drawable_in_habitats_light(scene: SceneSource) -> DrawableMesh:
    """Return a mesh ready for drawing. A copy for Habitat has our light painted on, but it lights no other file."""
    building = scene.building()
    if building is None or needs_copy(scene, building):
        return scene.drawable()
    mesh = building.mesh()
    return make_drawable(replace(mesh, materials=tuple(replace(material, unlit=True) for material in mesh.materials)))


def _frames(config: CfgNode, drawable: DrawableMesh | None, layout: Layout, walk: Walk) -> Iterator[Rendering]:
    """Yield our rendering of each of a walk's frames. A floor plan has no `drawable`."""
    for step in range(0, len(walk.poses), IMAGE_PERIOD):
        # Habitat's navigation mesh floats above the ground, and lifts the camera by a height that varies.
        camera = replace(build_camera(config), mount_height_m=float(walk.camera_heights_m[step]))
        if drawable is None:
            plan_renderer = FloorPlanRenderer(1, camera)
            plan_renderer.load(ROW, layout.scene, np.random.default_rng(0))
            rendering = plan_renderer.render(walk.poses[[step]], ROWS)
        else:
            mesh_renderer = MeshRenderer(1, camera, ("rgb", "semantic"), config.SEMANTIC.CLASSES)
            mesh_renderer.load(ROW, drawable, layout.scene.origin)
            rendering = mesh_renderer.render(walk.poses[[step]], ROWS, walk.heights_m[[step]])
        yield rendering._replace(columns=rendering.columns * (rendering.columns > config.CAMERA.MIN_DEPTH_M))


def _step_errors(config: CfgNode, episode: Episode, layout: Layout, walk: Walk) -> np.ndarray:
    """Return our pose minus Habitat's after each action, [step, (x, y, yaw)], or NaN where ours cannot stand.

    Our robot starts each step at Habitat's pose, or as near to it as it fits, so that the differences do not add up.
    """
    embedded = BACKENDS["embedded"](config, frozenset())
    errors = np.full((len(walk.actions), 3), np.nan)
    for step, action in enumerate(walk.actions):
        x, y, yaw = walk.poses[step]
        place = standing_place(layout, np.array(layout.scene.in_own_frame(np.array([x, y, walk.heights_m[step]]))))
        if place is not None:
            start = Start(np.append(place[:2], yaw), height_m=place[2])
            embedded.begin({ROW: episode}, lambda *_, start=start: start)
            embedded.move(np.array([action]), ROWS)
            errors[step] = embedded.truth.poses[ROW] - walk.poses[step + 1]
    return errors


def _distance_errors(layout: Layout, walk: Walk) -> np.ndarray:
    """Return by what share our distance to the goal differs from Habitat's at each step. It is 1 if one has none."""
    field = distance_field(layout, walk.goal)
    ours_m = np.array([field.at(point) for point in np.column_stack([walk.poses[:, :2], walk.heights_m])])
    both_have_one = np.isfinite(ours_m) & np.isfinite(walk.to_goal_m)
    ratios = np.divide(ours_m, walk.to_goal_m, out=np.zeros(len(ours_m)), where=both_have_one & (walk.to_goal_m > 0))
    return np.abs(ratios - 1)
