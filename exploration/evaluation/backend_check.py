"""Habitat against the embedded simulator, step by step, in a building that both can load."""

from __future__ import annotations

from contextlib import closing
from typing import NamedTuple

import numpy as np
from yacs.config import CfgNode

from exploration.builders.environments import BACKENDS, TASKS
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.records import Start
from exploration.sim.motion.geodesic import DistanceField
from mapper.frames import wrap
from mapper.robot import FORWARD, LEFT, RIGHT

_EPISODES, _STEPS = 4, 60


class Finding(NamedTuple):
    what: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return bool(self.value <= self.limit)


def compare_backends(config: CfgNode) -> list[Finding]:
    """Each step of ours starts from Habitat's pose, so that differences do not add up."""
    fixed = ["ENV.NUM_ENVS", 1, "ENV.TASK", "pointnav", "ENV.NOISE", "none", "NOISE.ALWAYS_DEPTH", False]
    config = with_overrides(config, fixed)
    rows, rng, (scene,) = np.arange(1), np.random.default_rng(0), find_scenes(["generated:val/0"])
    ours, place, errors = BACKENDS["embedded"](config, frozenset()), TASKS["pointnav"](config).place, []
    with closing(BACKENDS["habitat"](config, frozenset())) as theirs:
        for episode in (Episode(scene, number, 0) for number in range(_EPISODES)):
            theirs.begin({0: episode}, place)
            field = DistanceField(theirs.truth.layouts[0], theirs.truth.goals[0])
            for action in rng.choice([FORWARD, LEFT, RIGHT], (_STEPS, 1), p=[0.55, 0.3, 0.15]):
                ours.begin({0: episode}, lambda *_: Start(theirs.truth.poses[0]))
                # A navigation mesh may float above the floor, which moves all of the image but its middle row.
                seen = [backend.observe(rows)["depth"][0, config.CAMERA.HEIGHT // 2 - 1] for backend in (ours, theirs)]
                way = field.at(theirs.truth.poses[0]) / theirs.truth.to_goal_m[0]
                for backend in (ours, theirs):
                    backend.move(action, rows)
                gap = (ours.truth.poses - theirs.truth.poses)[0]
                errors.append(
                    [np.median(np.abs(seen[0] - seen[1])), np.hypot(*gap[:2]), abs(wrap(gap[2])), abs(way - 1)]
                )
    depth_m, step_m, turn, way = np.transpose(errors)
    return [
        Finding("depth at the horizon, m (median)", float(np.median(depth_m)), 0.05),
        Finding("position after a step, m (90th percentile)", float(np.percentile(step_m, 90)), 0.06),
        Finding("heading after a step, degrees (largest)", float(np.degrees(turn.max())), 0.1),
        Finding("way to the goal, share (median)", float(np.median(way)), 0.03),
    ]
