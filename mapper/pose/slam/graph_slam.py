"""The whole SLAM pipeline, from one scan at a time to the corrected pose of every scan.

The front end matches each scan to the walls around it. Every few metres its keyframes become a submap, and a node of
the pose graph. The node is tied to the one before it, to its neighbours, and to any place that closes a loop. The
solved graph then says where the front end's drifting frame lies on the map.

A robot that starts in a bare corridor has to rely on its odometry before it knows that odometry's biases. So the first
keyframes are kept, and all of the above is run on them again once the biases have turned out to matter.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.frames import YAW, compose, relative
from mapper.pose.scans import VARIANCE
from mapper.pose.slam.alignment import AXIS_SCALES
from mapper.pose.slam.filter import Belief, first_belief, first_calibrated_belief, with_biases_of
from mapper.pose.slam.front_end import FrontEnd, TrackedScan
from mapper.pose.slam.loops import LoopCloser
from mapper.pose.slam.neighbours import (
    MAX_ALIGNED_SIGMA_M,
    RECENT_SUBMAPS,
    Neighbour,
    align_neighbours,
    find_neighbours,
)
from mapper.pose.slam.pose_graph import Edge, PoseGraph, rotation_matrices
from mapper.pose.slam.submaps import Submap, SubmapBuilder
from mapper.pose.slam.surfels import SurfelMap

# Unless a loop has closed, the graph is solved only after it has grown by this share. So all solves together take time
# in proportion to the length of the log.
_SOLVE_GROWTH_SHARE = 0.02
# The past counts as moved once a submap has moved this far, with a turn counted as in `AXIS_SCALES`.
_MOVED_M = 0.1
# The keyframes are replayed if that should move the robot this far, and only while there are no more than this many.
_MIN_HINDSIGHT_M = 0.05
_MAX_REPLAYED_KEYFRAMES = 500
# Between two replays their number grows by this factor, so all replays together cost at most three times the last.
_REPLAY_GROWTH = 1.5


class _Input(NamedTuple):
    """A scan without missing points, its place among all scans, and the odometry's pose at it."""

    scan_number: int
    scan: np.ndarray
    odometry: np.ndarray


class SlamUpdate(NamedTuple):
    """What one scan has led to. Poses are (x, y, yaw) in the map's frame.

    Attributes:
        pose: The robot's pose at this scan.
        previous_pose: Its pose at the scan before, as it is estimated after this one. A closure moves both, so the
            difference between them is the robot's own motion.
        has_moved_past: Whether earlier poses have moved by 0.1 m since this was last true. If so, a map that was drawn
            at them should be redrawn at `GraphSlam.poses`.
    """

    pose: np.ndarray
    previous_pose: np.ndarray
    has_moved_past: bool


class GraphSlam:
    """Estimates one robot's poses from its scans and its odometry. The map's frame is the odometry's at the first scan.

    Args:
        close_loops: Whether earlier poses are corrected. Without that, scans are still matched to the walls of earlier
            visits, which removes drift of up to 0.3 m from the current pose alone.

    Attributes:
        front_end: Follows the robot from scan to scan.
        num_closures: How many loops a search has closed.
    """

    def __init__(self, close_loops: bool = True) -> None:
        self._close_loops = close_loops
        self._tracked_poses = array("d")  # The front end's (x, y, yaw) of each scan, one after the other.
        self._first_keyframes: list[_Input] | None = [] if close_loops else None  # None if there is no replay to come.
        self._num_replayed = 0
        self._scratch = SurfelMap()
        self._start_afresh(first_belief())

    def _start_afresh(self, belief: Belief) -> None:
        """Begin with an empty map and an empty graph."""
        self.front_end = FrontEnd(belief)
        self.num_closures = 0
        self._front_end_frame = np.zeros(3)
        self._builder = SubmapBuilder()
        self._submaps: list[Submap] = []
        self._centres = np.zeros((0, 2))
        self._graph = PoseGraph()
        self._loop_closer = LoopCloser(self._graph, self._submaps, self._scratch)
        self._num_solved_nodes = 0
        self._reported_poses = np.zeros((0, 3))

    @property
    def num_scans(self) -> int:
        """How many scans have been added."""
        return len(self._tracked_poses) // 3

    def add(self, scan: np.ndarray, odometry: np.ndarray | Sequence[float]) -> SlamUpdate:
        """Add the next scan. Scans may come at any rate.

        Args:
            scan: A scan [point, field], from `scan_from_points` or a `ScanExtractor`. It may be empty.
            odometry: The pose (x, y, yaw) that the wheels, or any other source, report for it. It may drift and jump.

        Returns:
            The corrected pose, and whether earlier ones have moved.

        Raises:
            InputError: If the odometry is not three finite numbers.
        """
        odometry = np.array(odometry, np.float64)
        if odometry.shape != (3,) or not np.isfinite(odometry).all():
            raise InputError(f"The odometry must be three finite numbers (x, y, yaw), not {odometry.tolist()}.")
        given = _Input(self.num_scans, scan[scan[:, VARIANCE] > 0], odometry)
        num_submaps = len(self._submaps)
        tracked = self._track(given)
        self._tracked_poses.extend(tracked.pose)
        has_moved_past = len(self._submaps) > num_submaps and self._report_moves()
        if tracked.is_keyframe:
            has_moved_past |= self._keep_or_replay(given)

        last_poses = compose(self._front_end_frame, np.reshape(self._tracked_poses[-6:], (-1, 3)))
        return SlamUpdate(pose=last_poses[-1], previous_pose=last_poses[0], has_moved_past=has_moved_past)

    def take_over(self, other: GraphSlam) -> None:
        """Go on from the last scan of another SLAM, which has followed the same robot since this one's last scan.

        The two share the map's frame, and what is known of the odometry's biases is kept. Each keeps its own walls,
        which may be those of different floors. `other` can get no more scans until it takes over in its turn.
        """
        if not self.front_end.has_begun:
            self._front_end_frame = other._front_end_frame
        frame = relative(self._front_end_frame, other._front_end_frame)
        self.front_end = other.front_end.continued(frame, self.front_end.walls)
        self._first_keyframes = None  # A replay would have only the odometry for the other's stretch.

    def finish(self) -> np.ndarray:
        """Use the last keyframes too, solve the graph once more, and return the final pose of every scan [scan, 3]."""
        if not self._builder.is_empty:
            self._add_submap()
        if self._submaps:
            self._solve()
        return self.poses()

    def poses(self, scan_numbers: np.ndarray | None = None) -> np.ndarray:
        """Return the present estimates [n, 3] of the poses at some scans, which count from 0, or else at all."""
        if scan_numbers is None:
            scan_numbers = np.arange(self.num_scans)
        tracked = np.array(self._tracked_poses).reshape(-1, 3)[scan_numbers]
        if not self._submaps:
            return compose(self._front_end_frame, tracked)

        # A scan follows the anchors before and after it, in proportion, so that the trajectory has no seams.
        anchors = np.array([submap.anchor for submap in self._submaps])
        places = np.interp(scan_numbers, [submap.scan_number for submap in self._submaps], np.arange(len(anchors)))
        before, after = np.floor(places).astype(np.int64), np.ceil(places).astype(np.int64)
        by_before = compose(self._graph.poses[before], relative(anchors[before], tracked))
        by_after = compose(self._graph.poses[after], relative(anchors[after], tracked))
        return compose(by_before, (places - before)[:, None] * relative(by_before, by_after))

    def _track(self, given: _Input) -> TrackedScan:
        """Pass a scan through the front end, and on into a submap and the graph."""
        if not self.front_end.has_begun:
            self._front_end_frame = given.odometry
        tracked = self.front_end.track(given.scan, given.odometry)
        if tracked.is_keyframe:
            self._builder.add(given.scan_number, given.scan, tracked)
        if self._builder.is_full:
            self._add_submap()
        return tracked

    def _keep_or_replay(self, keyframe: _Input) -> bool:
        """Keep one of the first keyframes, and return whether they have been replayed."""
        keyframes = self._first_keyframes
        if keyframes is None:
            return False
        keyframes.append(keyframe)
        if len(keyframes) == _MAX_REPLAYED_KEYFRAMES:
            self._first_keyframes = None
        is_due = len(keyframes) >= min(_REPLAY_GROWTH * self._num_replayed, _MAX_REPLAYED_KEYFRAMES)
        if not is_due or np.linalg.norm(self.front_end.belief.hindsight * AXIS_SCALES) < _MIN_HINDSIGHT_M:
            return False
        self._replay(keyframes)
        return True

    def _replay(self, keyframes: Sequence[_Input]) -> None:
        """Estimate all poses anew from the keyframes, with the biases that the odometry is known to have by now."""
        calibrated = self.front_end.belief
        # The biases count as exact meanwhile, since the same scans must not teach them twice.
        self._start_afresh(first_calibrated_belief(calibrated))
        new_poses = np.array([self._track(keyframe).pose for keyframe in keyframes])
        self.front_end.belief = with_biases_of(self.front_end.belief, calibrated)
        self._num_replayed = len(keyframes)
        self._reported_poses = self._graph.poses.copy()

        # Every other scan moves with the keyframe before it.
        numbers = np.array([keyframe.scan_number for keyframe in keyframes])
        before = np.searchsorted(numbers, np.arange(self.num_scans), side="right") - 1
        old_poses = np.reshape(self._tracked_poses, (-1, 3))
        poses = compose(new_poses[before], relative(old_poses[numbers[before]], old_poses))
        self._tracked_poses = array("d", poses.ravel())

    def _add_submap(self) -> None:
        """Turn the collected keyframes into a node, tie it into the graph, and renew the front end's walls."""
        self._add_node(self._builder.build(self._scratch))
        neighbours = find_neighbours(self._graph, self._centres)
        if self._close_loops:
            edges = align_neighbours(neighbours, self._submaps, self._scratch)
            closing_edges = self._loop_closer.close(neighbours)
            for edge in edges + closing_edges:
                self._graph.add_edge(edge, is_loop=True)
            if closing_edges:
                self.num_closures += 1
                self._solve()
                neighbours = find_neighbours(self._graph, self._centres)
            elif edges and len(self._submaps) >= self._num_solved_nodes * (1 + _SOLVE_GROWTH_SHARE):
                self._solve()
            neighbours = [neighbour for neighbour in neighbours if neighbour.sigma_m <= MAX_ALIGNED_SIGMA_M]
        self._renew_walls(neighbours)

    def _add_node(self, submap: Submap) -> None:
        """Add a submap to the graph, with the front end's edge from the one before it."""
        pose = compose(self._front_end_frame, submap.anchor)
        node = self._graph.add_node(pose)
        if self._submaps:
            previous_anchor = self._submaps[-1].anchor
            rotation = rotation_matrices(-previous_anchor[YAW])
            information = np.linalg.inv(rotation @ submap.drift @ rotation.T)
            edge = Edge(node - 1, node, relative(previous_anchor, submap.anchor), information)
            self._graph.add_edge(edge, is_loop=False)
        self._submaps.append(submap)
        self._centres = np.vstack([self._centres, submap.centre])
        self._reported_poses = np.vstack([self._reported_poses, pose])

    def _solve(self) -> None:
        """Optimise the graph, and move the front end's frame along with the newest node."""
        self._graph.optimise()
        self._num_solved_nodes = len(self._submaps)
        self._front_end_frame = compose(self._graph.poses[-1], relative(self._submaps[-1].anchor, np.zeros(3)))

    def _renew_walls(self, neighbours: Sequence[Neighbour]) -> None:
        """Have the front end match its next scans to these neighbours and to the most recent submaps."""
        nodes = [neighbour.node for neighbour in neighbours]
        nodes.extend(range(len(self._submaps))[-RECENT_SUBMAPS:])
        self.front_end.walls.clear()
        for node, pose in zip(nodes, relative(self._front_end_frame, self._graph.poses[nodes])):
            self.front_end.walls.insert(self._submaps[node].surfels, pose)

    def _report_moves(self) -> bool:
        """Return whether a submap has moved far since this last returned true."""
        moves_m = np.linalg.norm(relative(self._reported_poses, self._graph.poses) * AXIS_SCALES, axis=1)
        if moves_m.max() < _MOVED_M:
            return False
        self._reported_poses = self._graph.poses.copy()
        return True
