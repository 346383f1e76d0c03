"""What a task needs, and what a backend offers.

The rest of the project reads these two records, and not the names in ENV.TASK and ENV.BACKEND. A task or a backend of
your own is therefore treated like a shipped one that declares the same.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class GoalKind(Enum):
    """What a task tells the robot to go to.

    Attributes:
        NONE: There is no goal, as in exploration.
        POINT: The task adds "goal" to the observation: [batch, (x, y)] in metres, in the frame of the odometry.
        OBJECT: The task adds "target" to the observation: [batch] labels, where 1 is the first of SEMANTIC.CLASSES.
    """

    NONE = "none"
    POINT = "point"
    OBJECT = "object"


@dataclass(frozen=True)
class TaskNeeds:
    """What a task needs from the agent and the simulator. An `Objective` holds one in its `needs` attribute.

    Attributes:
        goal: The kind of goal that the robot is given. With a point, a hierarchical agent drives to it. With an object,
            it explores until the object is on its semantic map. A flat agent reads either, and can choose to stop.
        sensors: Images to render whatever the agent asks for, out of "rgb" and "semantic".
        semantic_map: Whether a hierarchical agent keeps a map of object classes. This needs a camera.
        teams: Whether several robots can share an episode (ENV.NUM_AGENTS above 1). See `Objective.form_teams`.
    """

    goal: GoalKind = GoalKind.NONE
    sensors: frozenset[str] = frozenset()
    semantic_map: bool = False
    teams: bool = False

    def __post_init__(self) -> None:
        """Refuse a declaration that no agent could meet."""
        if not isinstance(self.goal, GoalKind):
            raise ValueError(f"goal must be a GoalKind, such as GoalKind.POINT, not {self.goal!r}.")
        if self.has_object_goal and not self.semantic_map:
            raise ValueError(
                "An agent finds an object on its semantic map. With GoalKind.OBJECT, set semantic_map=True."
            )

    @property
    def has_goal(self) -> bool:
        """Whether the robot must go to a point or an object, and stop there."""
        return self.goal is not GoalKind.NONE

    @property
    def has_point_goal(self) -> bool:
        """Whether the robot is told a point to go to, as in PointNav."""
        return self.goal is GoalKind.POINT

    @property
    def has_object_goal(self) -> bool:
        """Whether the robot is told a class of object to find, as in ObjectNav."""
        return self.goal is GoalKind.OBJECT


@dataclass(frozen=True)
class BackendOffers:
    """What a backend can do. The defaults hold for a backend that declares nothing.

    Attributes:
        has_scenes: Whether it simulates our robot in scenes, and so has a ground truth. Gymnasium does not.
        teams: Whether it can put several robots into one scene.
        lidar: Whether it can simulate a lidar in place of the depth camera.
        velocities: Whether `Backend.move` also takes continuous actions.
        mesh_labels: Whether its semantic images show the objects of a scan, whose annotations are files of their own.
        navigation_mesh: Whether it decides by itself where the robot can go, and reports the geodesic distance to the
            goal in `Truth.to_goal_m`. The episodes of a file are then checked by the backend, and not on our grid.
        parallel_evaluation: Whether an evaluation may start several worker processes without being asked to. That does
            not suit a simulator that has processes, ports or GPU memory of its own.
        tilt: Whether it can tilt the camera, as `Camera.pitch_down_deg` says.
        camera_and_lidar: Whether it can simulate a lidar beside the camera, as `Sensors.second_lidar` says.
        disturbances: Whether it adds the people, the dark surfaces and the glass of `Noise.disturbances` to its scenes.
    """

    has_scenes: bool = True
    teams: bool = True
    lidar: bool = True
    velocities: bool = False
    mesh_labels: bool = True
    navigation_mesh: bool = False
    parallel_evaluation: bool = True
    tilt: bool = False
    camera_and_lidar: bool = False
    disturbances: bool = False
