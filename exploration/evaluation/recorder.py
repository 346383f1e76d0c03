"""The rollout observer that makes a recording of each episode, for the pictures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.agents.acting import Decision
from exploration.envs.tasks.coverage import View
from exploration.evaluation.floor_panels import changes_into_panel, into_panel, panel_kinds
from exploration.evaluation.object_marks import ObjectMarks, target_positions
from exploration.evaluation.recording import HEAT_COLUMNS, Recording, Snapshot
from exploration.evaluation.seen_cells import SeenCells
from exploration.evaluation.snapshots import camera_thumbnails, egocentric_classes, likeliest_goals, planned_routes
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import StepContext, Transition
from mapper.frames import compose
from policies.goals import Goals


class Recorder:
    """Records the poses and the changes of the map at every step, and a snapshot at some steps.

    Args:
        scorer: supplies the changes of the map, so it must come before this in the list of observers.
        snapshot_period: the number of steps between snapshots. An episode's first and last step always get one.
        view: what counts as seen. It is used for an agent that keeps no map.
        class_names: the names of the object classes. The first has the label 1.

    Attributes:
        recordings: the recording of each running episode so far, by the first row of its team.
    """

    name = "pictures"

    def __init__(self, scorer: Scorer, snapshot_period: int, view: View, class_names: Sequence[str] = ()) -> None:
        self.recordings: dict[int, Recording] = {}
        self._scorer = scorer
        self._snapshot_period = snapshot_period
        self._view = view
        self._class_names = class_names
        self._seen_cells: SeenCells | None = None
        self._object_marks: dict[int, list[ObjectMarks]] = {}  # one for each floor
        self._heat_maps: dict[int, np.ndarray] = {}
        # A heat map is computed only when a snapshot needs it. Until then, its goals and its index in them wait here.
        self._pending_heat_maps: dict[int, tuple[Goals, int]] = {}

    def begin(self, context: StepContext) -> None:
        """Start the recordings of the episodes that are beginning."""
        if context.state.maps is None:
            if self._seen_cells is None:
                self._seen_cells = SeenCells(len(context.truth.poses), self._view)
            self._seen_cells.begin(context)
        leaders = context.truth.leaders(context.rows)
        for row in leaders:
            self._begin_recording(context, row)
        self._record_step(context, snapshot_rows=leaders, decision=None)

    def observe(self, transition: Transition) -> None:
        """Add a step to the recordings."""
        goals = transition.decision.goals
        if goals is not None and goals.heat is not None:
            for index, row in enumerate(goals.rows.tolist()):
                self._pending_heat_maps[row] = (goals, index)
        is_due = (transition.state.steps % self._snapshot_period == 0) | transition.step.ended
        due_rows = transition.rows[is_due[transition.rows]]
        self._record_step(transition.after, transition.truth.leaders(due_rows), transition.decision)

    def _begin_recording(self, context: StepContext, row: int) -> None:
        maps = context.state.maps
        layout = context.truth.layouts[row]
        recording = Recording(
            kinds=panel_kinds(layout),
            targets=target_positions(context, row, self._class_names),
            mapped=maps is not None,
            floor_levels_m=[floor.scene.floor_m for floor in layout.floors],
        )
        if "target" in context.observation:
            recording.wanted = self._class_names[context.observation["target"][row] - 1]
        if maps is not None and maps.grids.classes:
            recording.class_names = self._class_names
            self._object_marks[row] = [ObjectMarks(floor.map.cells.shape) for floor in layout.floors]
        self.recordings[row] = recording
        self._heat_maps[row] = np.zeros((0, HEAT_COLUMNS))
        self._pending_heat_maps.pop(row, None)

    def _record_step(self, context: StepContext, snapshot_rows: list[int], decision: Decision | None) -> None:
        truth = context.truth
        estimated_poses = compose(truth.starts, context.state.poses)
        poses = np.concatenate([truth.poses[:, None], estimated_poses[:, None]], axis=1)
        if self._seen_cells:
            self._seen_cells.follow(context)
        team_size = truth.team_size
        for row in truth.leaders(context.rows):
            recording = self.recordings[row]
            if len(recording.floor_levels_m) > 1:
                for member in range(row, row + team_size):
                    poses[member] = into_panel(poses[member], truth.layouts[member])
            recording.poses.append(poses[row : row + team_size])
            recording.changes.append(self._team_changes(context, row, team_size, read_labels=row in snapshot_rows))
        if snapshot_rows:
            self._take_snapshots(context, np.array(snapshot_rows), decision)

    def _team_changes(self, context: StepContext, first_row: int, team_size: int, read_labels: bool) -> np.ndarray:
        """Return the cells [cell, (x, y, class)] of the recording that any robot of a team has changed in this step."""
        source = self._scorer.tracker or self._seen_cells
        assert source is not None
        team_changes = []
        for row in range(first_row, first_row + team_size):
            floor = source.layouts[row]
            changes = source.changes(row)
            if row in self._object_marks:
                changes = self._object_marks[row][floor.floor_number].merge(changes, context, row, read_labels)
            team_changes.append(changes_into_panel(changes, floor))
        return team_changes[0] if len(team_changes) == 1 else np.concatenate(team_changes)

    def _take_snapshots(self, context: StepContext, rows: np.ndarray, decision: Decision | None) -> None:
        starts = context.truth.starts
        cameras = camera_thumbnails(context, rows)
        ego_maps = egocentric_classes(context, rows)
        routes = planned_routes(decision, rows, starts)
        for row, camera, ego_map, route in zip(rows.tolist(), cameras, ego_maps, routes):
            recording = self.recordings[row]
            floor = context.truth.layouts[row]
            snapshot = Snapshot(
                step=len(recording.poses) - 1,
                camera=camera,
                ego=ego_map,
                goal=into_panel(route.goal, floor),
                plan=into_panel(route.plan, floor),
                heat=into_panel(self._latest_heat_map(row, starts[row]), floor),
            )
            recording.snapshots.append(snapshot)

    def _latest_heat_map(self, row: int, start: np.ndarray) -> np.ndarray:
        if row in self._pending_heat_maps:
            goals, index = self._pending_heat_maps.pop(row)
            assert goals.heat is not None
            self._heat_maps[row] = likeliest_goals(goals.heat(index), start)
        return self._heat_maps[row]
