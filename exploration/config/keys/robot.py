"""The config keys for the robot's body, its sensors, their noise, and the view that counts towards coverage."""

from __future__ import annotations

from exploration.config.keys.key import FRACTION, Key, Rule, Section, between, one_of

_FIELD_OF_VIEW = Rule("from 10 to 170, or 360", lambda degrees: 10 <= degrees <= 170 or degrees == 360)

NOISE: Section = {
    "CONTROLLER": Key(
        "ILQR",
        "The LoCoBot controller whose actuation noise, as measured by PyRobot, is simulated.",
        one_of("ILQR", "Proportional", "Movebase"),
    ),
    "ACTUATION": Key(
        1.0,
        "A multiplier for the actuation noise. It applies when `ENV.NOISE` is `locobot` or `rough`.",
        between(0, 10),
    ),
    "ODOMETRY": Key(
        1.0,
        "A multiplier for the odometry noise. It applies when `ENV.NOISE` is `locobot` or `rough`.",
        between(0, 10),
    ),
    "DEPTH": Key(
        1.0,
        "A multiplier for the depth noise. It applies when `ENV.NOISE` is `rough` or `NOISE.ALWAYS_DEPTH` is true.",
        between(0, 10),
    ),
    "ALWAYS_DEPTH": Key(
        False,
        "Whether depth is noisy under every setting of `ENV.NOISE`, and not only under `rough`.",
    ),
    "RGB": Key(
        0.0,
        "The standard deviation of the Gaussian noise added to RGB images, as a fraction of the range from black to "
        "white.",
        FRACTION,
    ),
    "LABELS": Key(
        0.0,
        "The probability, for each class in each semantic image, that the simulator gives it a wrong label or none.",
        FRACTION,
    ),
}

ROBOT: Section = {
    "RADIUS_M": Key(0.1, "The radius of the robot, which is a disc, in metres.", between(0.03, 1)),
    "HEIGHT_M": Key(
        1.5,
        "The height of the robot, in metres. In a mesh, it passes under anything higher than this. The defaults of "
        "`MAPPER.OBSTACLE_BAND_M`, of `MESH.STEP_M` and of a low robot's sensor heights follow it.",
        between(0.05, 2.3),
    ),
    "STAIRS": Key(
        False,
        "Whether the robot takes the stairs of a mesh, as Habitat's does. If true, starts, goals and coverage span "
        "every floor within its reach. If false, it takes only gentle ramps and single steps.",
    ),
    "FORWARD_M": Key(0.25, "The distance that one forward action moves the robot, in metres.", between(0.05, 1)),
    "TURN_DEG": Key(10.0, "The angle by which one left or right action turns the robot, in degrees.", between(1, 90)),
    "SLIDING": Key(
        True,
        "Whether the robot slides along an obstacle that it hits. If false, it stops at the point of contact.",
    ),
}

CAMERA: Section = {
    "WIDTH": Key(128, "The width of the camera's images, in pixels.", between(8, 4096)),
    "HEIGHT": Key(128, "The height of the camera's images, in pixels.", between(8, 4096)),
    "HFOV_DEG": Key(90.0, "The camera's horizontal field of view, in degrees.", between(20, 160)),
    "MOUNT_HEIGHT_M": Key(1.25, "The camera's height above the floor, in metres.", between(0.02, 2.3)),
    "PITCH_DOWN_DEG": Key(
        0.0,
        "The camera's tilt towards the floor, in degrees. It is negative for a camera that looks up.",
        between(-90, 90),
    ),
    "MIN_DEPTH_M": Key(
        0.0,
        "The camera gives no reading for a surface at this depth, in metres, or closer.",
        between(0, 1.5),
    ),
    "MAX_DEPTH_M": Key(
        10.0,
        "The camera gives no reading for a surface at this depth, in metres, or further.",
        between(2, 100),
    ),
}

LIDAR: Section = {
    "BEAMS": Key(360, "The number of beams in one scan.", between(8, 8192)),
    "FOV_DEG": Key(360.0, "The angle that the beams of a scan span, in degrees.", between(20, 360)),
    "HEIGHT_M": Key(0.2, "The height of the scan plane above the floor, in metres.", between(0.02, 2.3)),
    "RANGE_M": Key(10.0, "The maximum range of a beam, in metres.", between(2, 100)),
}

METRICS: Section = {
    "VIEW": Key(
        "window",
        "What counts towards coverage. `window` is the region that the other `METRICS` keys define, whatever the "
        "robot's sensor is. `sensor` is all that the range sensor can see, given its field of view, its range and its "
        "height. Of a camera and a lidar together, that is the lidar.",
        one_of("window", "sensor"),
    ),
    "FOV_DEG": Key(
        90.0,
        "A cell counts towards coverage only if it lies within this field of view, in degrees.",
        _FIELD_OF_VIEW,
    ),
    "AHEAD_M": Key(
        3.25,
        "A cell counts towards coverage only if it is at most this far ahead of the robot, in metres.",
        between(0.1, 100),
    ),
    "SIDE_M": Key(
        1.625,
        "A cell counts towards coverage only if it is at most this far to the robot's left or right, in metres.",
        between(0.1, 100),
    ),
    "EYE_HEIGHT_M": Key(
        1.25,
        "An obstacle of at least this height, in metres, blocks the line of sight, both for coverage and for success "
        "in ObjectNav.",
        between(0.05, 2.5),
    ),
}
