"""The learned global policy that steers: it picks a heading, and whether to look that way or to drive there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mapper.frames import from_frame
from policies.actor_critic import ActorCritic, Choice, Prediction
from policies.distributions import ArraySpec, Categorical
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.headings import FEATURES, HEADING_RAD, HEADINGS, look_around
from policies.robot import Robot

#: What is kept of each robot between its choices; an episode starts with zeros.
MEMORY = np.dtype(
    [
        ("turned_right", np.bool_),
        *((name, np.int64) for name in ("turns", "forwards", "gain_step")),
        ("gain_known_m2", np.float64),
        ("gain_place", np.float64, 2),
        ("lost", np.bool_),
    ]
)

_DRIVE_STEPS = 2
_GAIN_M2 = 0.3
_CONTEXT, _TRUTHS, _OWN_WIDTH = 6, 3, 16
_BARRED = -1e4  # a logit; finite, so that its share of the entropy is 0
_PATIENCE_STEPS, _PATIENCE_ON_THE_SPOT_STEPS, _SPOT_M, _LEAST_UNKNOWN_M2 = 60, 30, 1.0, 0.5


class SteeringNetwork(ActorCritic):
    """An MLP over all headings, and a small one that scores each by itself. Actions are [heading, (look, drive)]."""

    def __init__(self, width: int = 128) -> None:
        super().__init__(Categorical(2 * HEADINGS))
        self.input_spec = {
            "headings": ArraySpec((HEADINGS, FEATURES), np.uint8),
            "allowed": ArraySpec((2 * HEADINGS,), np.bool_),
            "context": ArraySpec((_CONTEXT,), np.float32),
        }
        self.critic_spec = {"truth": ArraySpec((_TRUTHS,), np.float32)}
        self.embed, self.context = nn.Linear(HEADINGS * FEATURES, 2 * width), nn.Linear(_CONTEXT, 2 * width, bias=False)
        self.layers = nn.ModuleList([nn.Linear(2 * width, width), nn.Linear(width, width)])
        self.actor, self.hint = nn.Linear(width, 2 * HEADINGS), nn.Linear(width, _OWN_WIDTH)
        self.own, self.own_scores = nn.Linear(FEATURES, _OWN_WIDTH, bias=False), nn.Linear(_OWN_WIDTH, 2, bias=False)
        self.own_bias = nn.Parameter(torch.zeros(HEADINGS, _OWN_WIDTH))
        self.critic = nn.Sequential(nn.Linear(width + _TRUTHS, width), nn.SiLU(), nn.Linear(width, 1), nn.Flatten(-2))
        self.actor.weight.data *= 0.01
        turns = torch.arange(HEADINGS).minimum(HEADINGS - torch.arange(HEADINGS))
        self.actor.bias.data = (-0.2 * turns[:, None] + torch.tensor([0, 1])).flatten()  # long turns are seldom right

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        headings = inputs["headings"].float().mul_(1 / 100).sub_(0.8)
        summary = F.silu(self.layers[0](F.silu(self.embed(headings.flatten(-2)) + self.context(inputs["context"]))))
        summary = summary + F.silu(self.layers[1](summary))
        own = self.own(headings).add_(self.own_bias).add_(self.hint(summary)[..., None, :]).relu_()
        logits = (self.actor(summary) + self.own_scores(own).flatten(-2)).float()
        values = torch.zeros_like(logits[..., 0])
        if "truth" in inputs:
            values = self.critic(torch.cat([summary, inputs["truth"]], dim=-1))
        return Prediction(torch.where(inputs["allowed"], logits, _BARRED), values, memory)


class Survey(NamedTuple):
    """What steering needs of a map, from an agent or from a sketch. All but `terrains` have an entry for each row."""

    terrains: Sequence[np.ndarray]
    cell_m: float
    rows: np.ndarray
    #: In metres from the terrain's corner.
    poses: np.ndarray
    steps: np.ndarray
    known_m2: np.ndarray


class Moves(NamedTuple):
    """Turns, left positive, and then steps forward."""

    turns: np.ndarray
    forwards: np.ndarray
    choice: Choice
    #: The steps since the map last grew, and the unknown area within reach.
    idle_steps: np.ndarray
    unknown_m2: np.ndarray


@dataclass(frozen=True)
class SteeringGoals:
    """Headings count towards the side of the last turn, so that the network learns one of two mirror images.

    It sees only so far. Once the map has stopped growing, `guide` leads until it grows again, and ends the episode.
    """

    network: SteeringNetwork
    robot: Robot
    guide: GlobalPolicy
    memory = MEMORY

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        terrain, poses, memory = situation.terrain, situation.poses[rows], situation.memory
        assert memory is not None
        inside = poses - np.pad(terrain.extents[rows, :2] * terrain.cell_m, ((0, 0), (0, 1)))
        known_m2, sides = terrain.known_cells[rows] * terrain.cell_m**2, _sides(memory[rows])
        survey = Survey(terrain.layers.packed, terrain.cell_m, rows, inside, situation.steps[rows], known_m2)
        moves = self.steer(survey, memory, situation.rngs if situation.sample else None)
        # Just short of half a circle, so that the turn goes the way that was meant.
        yaws = poses[:, 2] + (moves.turns * self.robot.turn_rad).clip(-3.14, 3.14)
        range_m = self.robot.forward_m * (np.maximum(moves.forwards, 1) + 1)
        points = poses[:, :2] + range_m[:, None] * np.column_stack([np.cos(yaws), np.sin(yaws)])
        steps, heat = np.abs(moves.turns) + moves.forwards, partial(self._heat, poses, sides, moves.choice)
        goals = Goals(rows, points, steps, steps, straight=True, choice=moves.choice, heat=heat)
        lost = self._lost(memory, rows, poses, moves)
        return goals.overruled_by(self.guide.choose(situation, rows[lost])) if lost.any() else goals

    def steer(
        self,
        survey: Survey,
        memory: np.ndarray,
        rngs: Sequence[np.random.Generator] | None,
        truth: np.ndarray | None = None,
    ) -> Moves:
        """`truth` is for the critic alone."""
        rows, own, robot = survey.rows, memory[survey.rows], self.robot
        grown, sides = survey.known_m2 >= own["gain_known_m2"] + _GAIN_M2, _sides(own)
        own["gain_known_m2"][grown], own["gain_step"][grown] = survey.known_m2[grown], survey.steps[grown]
        idle_steps = survey.steps - own["gain_step"]
        outlook = look_around(
            survey.terrains, survey.cell_m, rows, survey.poses / [survey.cell_m, survey.cell_m, 1], sides
        )
        context = [
            *(own["forwards"] - 1, own["turns"] ** 0.5 - 1, np.minimum(idle_steps, 100) ** 0.5 / 2 - 1),
            *(np.log(survey.known_m2.clip(5, 1000)) - 5, outlook.unknown_m2**0.5 / 2 - 1.5, outlook.nearest_m**0.5 - 1),
        ]
        turns, reachable = _turns_to_headings(robot)
        allowed = np.empty((len(rows), HEADINGS, 2), bool)
        allowed[..., 0], allowed[..., 1] = (
            reachable & (turns != 0),
            reachable & (outlook.clear_m > robot.forward_m - 1e-6),
        )
        inputs = {
            "headings": outlook.features,
            "allowed": allowed.reshape(len(rows), -1),
            "context": np.array(context, np.float32).T.copy(),
        }
        choice = self.network.choose(rows, inputs if truth is None else {**inputs, "truth": truth}, rngs=rngs)
        headings, drives = np.divmod(choice.actions, 2)
        fitting = (outlook.clear_m[np.arange(len(rows)), headings] + 1e-6) // robot.forward_m
        own["turns"], own["forwards"] = np.abs(turns[headings]), drives * fitting.clip(0, _DRIVE_STEPS)
        own["turned_right"] ^= turns[headings] < 0
        memory[rows] = own
        return Moves(sides * turns[headings], own["forwards"].copy(), choice, idle_steps, outlook.unknown_m2)

    def _lost(self, memory: np.ndarray, rows: np.ndarray, poses: np.ndarray, moves: Moves) -> np.ndarray:
        gaining = moves.idle_steps == 0
        memory["gain_place"][rows[gaining]] = poses[gaining, :2]
        on_the_spot = np.hypot(*(poses[:, :2] - memory["gain_place"][rows]).T) < _SPOT_M
        patience = np.where(on_the_spot, _PATIENCE_ON_THE_SPOT_STEPS, _PATIENCE_STEPS)
        lost = (
            (memory["lost"][rows] & ~gaining) | (moves.idle_steps > patience) | (moves.unknown_m2 < _LEAST_UNKNOWN_M2)
        )
        memory["lost"][rows] = lost
        return lost

    def _heat(self, poses: np.ndarray, sides: np.ndarray, choice: Choice, index: int) -> np.ndarray:
        """A ring around the robot."""
        assert choice.all_log_probabilities is not None
        angles = sides[index] * HEADING_RAD * np.arange(HEADINGS)
        points = from_frame(poses[index], 1.5 * np.column_stack([np.cos(angles), np.sin(angles)]))
        chances = np.exp(choice.all_log_probabilities[index]).reshape(HEADINGS, 2).sum(axis=1)
        return np.column_stack([points, np.full(HEADINGS, 1.5 * HEADING_RAD), chances])


def _sides(memory: np.ndarray) -> np.ndarray:
    return np.where(memory["turned_right"], -1, 1)


def _turns_to_headings(robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """The turns that come nearest to each heading, and whether no other heading is nearer to where they end."""
    headings = HEADINGS // 2 - (HEADINGS // 2 - np.arange(HEADINGS)) % HEADINGS
    turns = np.rint(headings * HEADING_RAD / robot.turn_rad).astype(np.int64)
    return turns, np.rint(turns * robot.turn_rad / HEADING_RAD) == headings
