"""The config keys for scenes, tasks, teams and simulator backends."""

from __future__ import annotations

import re

from exploration.config.arguments import are_keyword_arguments
from exploration.config.keys.key import (
    FRACTION,
    NOT_EMPTY,
    NOT_NEGATIVE,
    RANDOM_SEED,
    Key,
    Rule,
    Section,
    between,
    one_of,
)

#: The six target classes of the HM3D ObjectNav benchmark.
_HM3D_TARGETS = ["chair", "bed", "plant", "toilet", "tv_monitor", "sofa"]
#: The 21 target classes of the Matterport3D ObjectNav benchmark.
_MATTERPORT_CLASSES = [
    "chair",
    "table",
    "picture",
    "cabinet",
    "cushion",
    "sofa",
    "bed",
    "chest_of_drawers",
    "plant",
    "sink",
    "toilet",
    "stool",
    "towel",
    "tv_monitor",
    "shower",
    "bathtub",
    "counter",
    "fireplace",
    "gym_equipment",
    "seating",
    "clothes",
]

_SENSOR_NAMES = Rule("depth, rgb or semantic", lambda names: set(names) <= {"depth", "rgb", "semantic"})
_CLASS_NAMES = Rule("1 to 64 different names", lambda names: 1 <= len(set(names)) == len(names) <= 64 and all(names))
_HYDRA_OVERRIDES = Rule(
    "habitat.KEY=VALUE", lambda overrides: all(re.fullmatch(r"habitat\.[\w.]+=.*", override) for override in overrides)
)
_KEYWORD_ARGUMENTS = Rule('text such as "{port: 2000}"', are_keyword_arguments)
_KEYWORD_ARGUMENTS_EACH = Rule('texts such as "{port: 2000}"', lambda texts: all(map(are_keyword_arguments, texts)))

ENV: Section = {
    "BACKEND": Key(
        "embedded",
        "The simulator: `embedded` (the built-in one), `habitat`, `gymnasium`, or a backend that you have registered.",
    ),
    "SCENES": Key(
        ["generated:train"],
        "The scenes in which episodes take place. Each entry is a map or mesh file, a folder of them, a Habitat "
        "episode file, or a set of generated buildings such as `generated:val`.",
        NOT_EMPTY,
    ),
    "SCENES_DIR": Key("data/scene_datasets", "The folder that holds the scenes to which Habitat episode files refer."),
    "RESOLUTION_M": Key(
        0.0,
        "The size of a pixel, in metres, in floor plans that are plain images with no YAML file. With 0, such images "
        "are not accepted as scenes.",
        between(0, 10),
    ),
    "OUTDOORS": Key(
        False,
        "Whether the free space around a building's outer walls is to be explored. By default it is removed from a "
        "floor plan. In a mesh the robot can drive there, but it has no starts or goals and counts for no coverage.",
    ),
    "SKIP_UNREACHABLE": Key(
        False,
        "Whether to skip, with a warning, the episodes of an episode file whose start or goal the robot cannot reach. "
        "By default they are an error.",
    ),
    "NUM_ENVS": Key(16, "The number of environments that each worker process runs side by side.", between(1, 4096)),
    "NUM_AGENTS": Key(1, "The number of robots in each environment. Two or more explore as a team.", between(1, 16)),
    "TASK": Key(
        "explore",
        "The task: `explore` (see as much as possible), `pointnav` (drive to given coordinates), `objectnav` (find an "
        "object of a given class), or a task that you have registered.",
    ),
    "FURNISH": Key(
        False,
        "Whether to furnish scenes that have nothing but walls. Each room is given a type, such as bedroom, and "
        "furniture to match.",
    ),
    "FURNITURE_SEED": Key(
        0,
        "The random seed for the furniture that `ENV.FURNISH` adds. It is combined with each scene's name.",
        RANDOM_SEED,
    ),
    "RANGE_SENSOR": Key(
        "camera",
        "The sensor that measures distances: a depth camera (see `CAMERA`), a planar lidar (see `LIDAR`), or both.",
        one_of("camera", "lidar", "camera_and_lidar"),
    ),
    "NOISE": Key(
        "none",
        "The noise model. `locobot` has the actuation noise of a LoCoBot and a constant odometry bias. `rough` has the "
        "same actuation noise, an odometry bias that changes with each episode, and noisy depth.",
        one_of("none", "locobot", "rough"),
    ),
    "PEOPLE": Key(
        0,
        "The number of people who walk about in each episode. The sensors see them, and they block the robot.",
        between(0, 200),
    ),
    "PEOPLE_STEP_M": Key(
        0.25,
        "The distance that a person walks while the robot takes one action, in metres.",
        between(0.02, 0.6),
    ),
    "DARK_SHARE": Key(
        0.0,
        "The share of the walls and the furniture that is dark. It stops the robot, and gives no depth or range.",
        FRACTION,
    ),
    "GLASS_SHARE": Key(
        0.0,
        "The share of the walls that is glass. It stops the robot, and every sensor sees through it.",
        FRACTION,
    ),
    "DECORATED_SHARE": Key(
        0.0,
        "The share of the episodes in which a floor plan is decorated with pictures, rugs, shadows and other light. It "
        "changes only the RGB images, so that a network that learns from them carries over to other scenes.",
        FRACTION,
    ),
    "SENSORS": Key(
        ["depth"],
        "The images to put in every observation, in addition to those that the agent needs.",
        _SENSOR_NAMES,
    ),
}

POINTNAV: Section = {
    "SUCCESS_M": Key(
        0.2,
        "An episode succeeds if the robot stops closer to the goal than this, in metres.",
        between(0.05, 10),
    ),
    "SUCCESS_REWARD": Key(
        2.5,
        "The reward for success. Each step also earns its progress towards the goal, in metres.",
    ),
    "SLACK_REWARD": Key(-0.01, "The reward added at every step. A negative value favours short episodes."),
}

OBJECTNAV: Section = {
    "TARGETS": Key(
        _HM3D_TARGETS,
        "The object classes from which each episode's target is drawn. An episode from an episode file names its own "
        "target.",
        _CLASS_NAMES,
    ),
    "SUCCESS_M": Key(
        1.0,
        "An episode succeeds if the robot stops within this distance, in metres, of a target object to which it has a "
        "line of sight.",
        between(0.5, 10),
    ),
    "VIEW_POINT_M": Key(
        0.1,
        "An episode from an episode file succeeds if the robot stops closer than this, in metres, to one of the view "
        "points that the file lists for the target.",
        between(0.05, 10),
    ),
    "LEAST_START_M": Key(
        4.0,
        "The minimum path length, in metres, from an episode's start to the nearest place where stopping would "
        "succeed.",
        between(0, 100),
    ),
    "SUCCESS_REWARD": Key(
        2.5,
        "The reward for success. Each step also earns its progress towards the target, in metres.",
    ),
    "SLACK_REWARD": Key(-0.01, "The reward added at every step. A negative value favours short episodes."),
    "AREA_REWARD": Key(0.0, "The reward for each square metre that the robot sees for the first time.", NOT_NEGATIVE),
    "PATH_PENALTY": Key(
        0.0,
        "The amount subtracted from the reward for each metre that the robot travels.",
        NOT_NEGATIVE,
    ),
}

SEMANTIC: Section = {
    "CLASSES": Key(
        _MATTERPORT_CLASSES,
        "The object classes of semantic images and of the semantic map. The first has the label 1, the second 2, and "
        "so on. The label 0 means no class.",
        _CLASS_NAMES,
    ),
    "SEGMENTER": Key(
        "simulator",
        "What gives each pixel its class: `simulator` for the true labels, or a segmenter that you have registered.",
    ),
    "SIGHTINGS": Key(
        2,
        "The number of frames that must show a class in a map cell before the semantic map accepts it there.",
        between(1, 100),
    ),
}

TEAM: Section = {
    "START": Key(
        "apart",
        "Where a team's robots start: `apart` is at least 5 m from each other where there is room, and `together` is "
        "close to the first robot.",
        one_of("apart", "together"),
    ),
    "SHARED_MAP": Key(
        True,
        "Whether all robots of a team build one map. If false, each builds and uses a map of its own.",
    ),
    "ASSIGN": Key(
        True,
        "Whether robots spread out by lowering the utility of viewpoints that are near a teammate's goal.",
    ),
    "ENCODER": Key(
        "auto",
        "Whether policy networks have an encoder for the teammates' poses. With `auto`, they have one if "
        "`ENV.NUM_AGENTS` is above 1.",
        one_of("auto", "always", "never"),
    ),
    "JOINT": Key(
        False,
        "Whether one flat network receives the observations of the whole team and chooses all its actions. If false, "
        "each robot runs the same network on its own observation.",
    ),
    "OWN_SHARE": Key(
        0.5,
        "The fraction of a robot's reward that comes from the area that it is the first to see. The rest comes from "
        "the team's mean of that area.",
        FRACTION,
    ),
    "OVERLAP_PENALTY": Key(
        0.1,
        "The amount subtracted from a robot's reward for each square metre that is new to it but that a teammate has "
        "already seen.",
        NOT_NEGATIVE,
    ),
}

MESH: Section = {
    "UP": Key(
        "auto",
        "The axis that points up in a mesh file. With `auto`, it is worked out from the mesh's shape, and a mesh whose "
        "shape leaves it in doubt is refused.",
        one_of("auto", "x", "y", "z", "-x", "-y", "-z"),
    ),
    "UNIT_M": Key(
        0.0,
        "The length of a mesh file's unit, in metres. With 0, it is whichever of m, cm, mm, feet and inches gives the "
        "rooms a likely height, and a mesh for which that is in doubt is refused.",
        between(0, 1000),
    ),
    "FLOOR": Key(
        0,
        "The floor of a mesh to use, together with all that the robot can reach from it, counting from 1 at the "
        "bottom. With 0, it is the lowest floor that is at least half as large as the largest.",
        NOT_NEGATIVE,
    ),
    "STEP_M": Key(
        0.2,
        "The height of the highest single step, such as a threshold, that the robot gets over in a mesh, in metres.",
        between(0.01, 0.5),
    ),
}

HABITAT: Section = {
    "GPUS": Key(
        [],
        "The GPUs on which Habitat renders, assigned to the environments in turn. The number -1 means software "
        "rendering. If the list is empty, each worker uses its own GPU.",
        item_type=int,
    ),
    "OVERRIDES": Key(
        [],
        "Overrides for habitat-lab's own Hydra config, each written as `habitat.KEY=VALUE`.",
        _HYDRA_OVERRIDES,
    ),
}

GYM: Section = {
    "ID": Key("CartPole-v1", "The id of the registered Gymnasium environment that `ENV.BACKEND gymnasium` runs."),
    "ARGUMENTS": Key(
        "",
        "Keyword arguments for every environment's constructor, as a YAML mapping in quotes.",
        _KEYWORD_ARGUMENTS,
    ),
    "ARGUMENTS_EACH": Key(
        [],
        "Further keyword arguments that differ between environments, such as a server's port. The list needs one entry "
        "for each environment of each worker.",
        _KEYWORD_ARGUMENTS_EACH,
    ),
    "PROCESSES": Key(False, "Whether each environment runs in a process of its own."),
    "VIDEO_EVERY": Key(
        0,
        "A video is recorded of each episode whose number is a multiple of this. With 0, none is.",
        NOT_NEGATIVE,
    ),
}
