"""A robot that drives round a block in a hall with a lidar, and its logs as CARMEN and as ROS write them."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mapper.frames import compose, relative
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from tests.support.worlds import class_at

#: The lowest and the highest corner of the hall, and of the boxes in it. No mirror image of it looks the same.
HALL = np.array([[-5.0, -2.0], [6.0, 6.5]])
BOXES = np.array([[[-1.0, 1.3], [1.0, 2.7]], [[4.0, 4.5], [6.0, 6.5]], [[-4.2, -1.0], [-3.6, -0.2]]])
START_S = 1_700_000_000.0
BAG_FORMATS = ("ros1", "sqlite3", "mcap")


def drive(num_scans=60):
    """Return the times and the true poses of one lap round the block, from the origin, at five scans a second."""
    turned = np.linspace(0, 2 * np.pi, num_scans)
    poses = np.column_stack([2 * np.sin(turned), 2 - 2 * np.cos(turned), turned])
    return START_S + np.arange(num_scans) / 5, poses


def drifted(poses):
    """Return what odometry makes of the poses if it overestimates distances by 3% and turns by 4%."""
    odometry = [poses[0]]
    for step in relative(poses[:-1], poses[1:]):
        odometry.append(compose(odometry[-1], step * [1.03, 1.03, 1.04]))
    return np.array(odometry)


def ranges_from(pose, bearings):
    """Return the distance to the nearest wall along each bearing, from a lidar's pose in the hall."""
    rays = np.column_stack([np.cos(pose[2] + bearings), np.sin(pose[2] + bearings)]) + 1e-12
    ranges_m = ((HALL[:, None] - pose[:2]) / rays).max(axis=0).min(axis=1)
    for box in BOXES:
        to_sides = (box[:, None] - pose[:2]) / rays
        enters, leaves = to_sides.min(axis=0).max(axis=1), to_sides.max(axis=0).min(axis=1)
        ranges_m = np.where((enters > 0) & (enters < leaves), np.minimum(enters, ranges_m), ranges_m)
    return ranges_m


def distances_to_walls(points):
    """Return how far each point [n, 2] is from the nearest side of the hall or of a box."""
    boxes = np.concatenate([HALL[None], BOXES])
    outside = np.maximum(boxes[:, 0] - points[:, None], points[:, None] - boxes[:, 1])
    return np.abs(outside.max(axis=2)).min(axis=1)


def echoes_in_world(reading):
    """Return the points [n, 2] of a scan's echoes, by the log's own poses."""
    ranges_m, bearings = reading.measurement
    points = np.stack([ranges_m * np.cos(bearings), ranges_m * np.sin(bearings), 0 * ranges_m, 1 + 0 * ranges_m])
    return (reading.robot_to_world @ reading.sensor_to_robot @ points).T[np.isfinite(ranges_m), :2]


def assert_shows_the_hall(occupancy_map):
    """Assert that a map has single walls in their places, the floor free, and the inside of the block unknown."""

    def classes_near(x, y):
        return {class_at(occupancy_map, x + dx, y + dy) for dx in (-0.025, 0.025) for dy in (-0.025, 0.025)}

    assert all(OCCUPIED in classes_near(*point) for point in [(6, 1), (-5, 3), (0, -2), (0, 6.5), (1, 2), (4, 5.5)])
    assert all(classes_near(*point) == {FREE} for point in [(3, 0), (-3, 4), (0, -1), (3, 5)])
    assert all(classes_near(*point) == {UNKNOWN} for point in [(0, 2), (5, 5.5)])
    rows, columns = np.nonzero(occupancy_map.cells == OCCUPIED)
    centres = occupancy_map.origin[:2] + (np.column_stack([columns, rows]) + 0.5) * occupancy_map.cell_m
    assert distances_to_walls(centres).max() < 0.12


def carmen_lines(kind="FLASER", beams=181, degrees=(-90, 1), offset=(0, 0, 0), poses=None, odometry=None):
    """Return the lines of a CARMEN log.

    Args:
        kind: "FLASER" or "ROBOTLASER1".
        beams: The number of beams.
        degrees: The first beam's bearing, and the step from one to the next.
        offset: The laser's pose on the robot, which shows in the difference between a line's two poses.
        poses: The true poses. By default, those of `drive`.
        odometry: The poses that are written. By default, the true ones.
    """
    poses = drive()[1] if poses is None else poses
    odometry = poses if odometry is None else odometry
    first, step = np.radians(degrees)
    lines = []
    for index, (pose, written) in enumerate(zip(poses, odometry)):
        ranges_m = ranges_from(compose(pose, np.array(offset)), first + step * np.arange(beams))
        scan = f"{beams} " + " ".join(f"{range_m:.3f}" for range_m in ranges_m)
        both_poses = " ".join(f"{number:.6f}" for number in [*compose(written, np.array(offset)), *written])
        times = f"{START_S + index / 5:.6f} robot {index / 5:.6f}"
        if kind == "FLASER":
            lines.append(f"FLASER {scan} {both_poses} {times}\n")
        else:
            settings = f"0 {first:.6f} {step * (beams - 1):.6f} {step:.8f} 30.0 0.01 0"
            lines.append(f"ROBOTLASER1 {settings} {scan} 2 7.0 9.0 {both_poses} 0.5 0.2 0.6 0.4 1000000.0 {times}\n")
    return lines


def transform(x=0.0, y=0.0, z=0.0, roll_deg=0.0, pitch_deg=0.0, yaw_deg=0.0):
    """Return the matrix [4, 4] of a position and of angles as ROS gives them."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_matrix()
    matrix[:3, 3] = [x, y, z]
    return matrix


def transform_of_pose(pose):
    """Return the matrix [4, 4] of a pose (x, y, yaw)."""
    return transform(pose[0], pose[1], yaw_deg=np.degrees(pose[2]))


@cache
def _typestore(is_ros1):
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    if is_ros1:
        for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


class BagWriter:
    """Writes standard messages. Each is recorded 30 ms after its stamp, as a real recorder is late too."""

    def __init__(self, writer, is_ros1):
        self.writer = writer
        self.is_ros1 = is_ros1
        self.store = _typestore(is_ros1)
        #: For a topic, a text to store in place of the definition of its messages.
        self.definitions = {}
        self._connections = {}

    def new(self, name, *values, **fields):
        package, _, short_name = name.partition("/")
        return self.store.types[f"{package}/msg/{short_name}"](*values, **fields)

    def header(self, time_s, frame):
        stamp = self.new("builtin_interfaces/Time", int(time_s), round(time_s % 1 * 1e9))
        return self.new("std_msgs/Header", **({"seq": 0} if self.is_ros1 else {}), stamp=stamp, frame_id=frame)

    def write(self, topic, time_s, message):
        name = message.__msgtype__
        if topic not in self._connections:
            definition = {"typestore": self.store}
            if topic in self.definitions:
                definition = {"msgdef": self.definitions[topic], "md5sum" if self.is_ros1 else "rihs01": "0"}
            self._connections[topic] = self.writer.add_connection(topic, name, **definition)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.writer.write(self._connections[topic], round((time_s + 0.03) * 1e9), serialize(message, name))

    def tf(self, time_s, parent, child, matrix, topic="/tf", type_name="tf2_msgs/TFMessage"):
        step = self.new(
            "geometry_msgs/Transform", self.new("geometry_msgs/Vector3", *matrix[:3, 3]), self._turn(matrix)
        )
        stamped = self.new("geometry_msgs/TransformStamped", self.header(time_s, parent), child, step)
        self.write(topic, time_s, self.new(type_name, [stamped]))

    def static(self, parent, child, matrix):
        self.tf(START_S - 100, parent, child, matrix, topic="/tf_static")

    def odometry(self, time_s, matrix, topic="/odom", frame="odom", child="base_link"):
        pose = self.new("geometry_msgs/Pose", self.new("geometry_msgs/Point", *matrix[:3, 3]), self._turn(matrix))
        still = self.new("geometry_msgs/Vector3", 0, 0, 0)
        pose = self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self.new(
            "geometry_msgs/TwistWithCovariance", self.new("geometry_msgs/Twist", still, still), np.zeros(36)
        )
        self.write(topic, time_s, self.new("nav_msgs/Odometry", self.header(time_s, frame), child, pose, twist))

    def scan(self, time_s, ranges_m, bearings, topic="/scan", frame="laser"):
        message = self.new(
            "sensor_msgs/LaserScan",
            header=self.header(time_s, frame),
            angle_min=bearings[0],
            angle_max=bearings[-1],
            angle_increment=bearings[1] - bearings[0],
            time_increment=0,
            scan_time=0.2,
            range_min=0.1,
            range_max=20,
            ranges=np.asarray(ranges_m, np.float32),
            intensities=np.zeros(0, np.float32),
        )
        self.write(topic, time_s, message)

    def image(self, time_s, pixels, encoding="16UC1", topic="/camera/depth/image_raw", frame="optical", padding=0):
        rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8), ((0, 0), (0, padding)))
        message = self.new(
            "sensor_msgs/Image",
            header=self.header(time_s, frame),
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding=encoding,
            is_bigendian=int(pixels.dtype.byteorder == ">"),
            step=rows.shape[1],
            data=rows.ravel(),
        )
        self.write(topic, time_s, message)

    def compressed(self, time_s, data, image_format, topic="/camera/depth/image_raw/compressedDepth"):
        header = self.header(time_s, "optical")
        self.write(
            topic, time_s, self.new("sensor_msgs/CompressedImage", header, image_format, np.frombuffer(data, "u1"))
        )

    def camera_info(self, lens, width=160, height=120, topic="/camera/depth/camera_info", frame="optical"):
        matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]], float)
        matrices = np.zeros(5), matrix.ravel(), np.eye(3).ravel(), np.pad(matrix, ((0, 0), (0, 1))).ravel()
        whole = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        header = self.header(START_S, frame)
        message = self.new("sensor_msgs/CameraInfo", header, height, width, "plumb_bob", *matrices, 0, 0, whole)
        self.write(topic, START_S, message)

    def _turn(self, matrix):
        return self.new("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())


@contextmanager
def writing_bag(folder, bag_format="ros1", name="run"):
    """Yield a `BagWriter` for a new bag in `folder`. Its `path` is what `explore map` takes."""
    pytest.importorskip("rosbags.rosbag2", reason="rosbags needs Python 3.10 or later")
    from rosbags import rosbag1, rosbag2

    if bag_format == "ros1":
        path = folder / f"{name}.bag"
        writer = rosbag1.Writer(path)
    else:
        path = folder / name
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[bag_format.upper()])
    with writer:
        bag = BagWriter(writer, is_ros1=bag_format == "ros1")
        bag.path = path
        yield bag
