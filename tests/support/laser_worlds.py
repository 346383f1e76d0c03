"""Buildings made of line segments, and what a robot with a lidar and poor wheels records in them."""

import numpy as np

from mapper.frames import compose, relative, wrap
from mapper.pose.slam import scan_from_points


def polygon(*corners):
    """The walls [wall, (start, end), (x, y)] of a closed outline."""
    return np.stack([corners, np.roll(corners, -1, axis=0)], axis=1).astype(float)


def box(x0, y0, x1, y1):
    return polygon((x0, y0), (x1, y0), (x1, y1), (x0, y1))


def ring(width, height, rng=None):
    """A corridor 2.4 m wide around the rectangle from (0, 0) to (width, height), with cupboards if `rng` is given."""
    walls = [box(-1.2, -1.2, width + 1.2, height + 1.2), box(1.2, 1.2, width - 1.2, height - 1.2)]
    if rng is not None:
        for x, y, _ in drive([(0, 0), (width, 0), (width, height), (0, height), (0, 0)], 2.5, turn=np.inf):
            x, y = (x, y) + rng.choice([-1, 1], 2) * rng.uniform(0.8, 1.1, 2)
            walls.append(box(x - 0.25, y - 0.25, x + 0.25, y + 0.25))
    return np.concatenate(walls)


def drive(waypoints, step_m=0.3, turn=0.25):
    """The poses [n, 3] of a robot that turns on the spot and drives straight from each waypoint to the next."""
    waypoints = np.array(waypoints, float)
    poses = []
    for start, end in zip(waypoints, waypoints[1:]):
        heading = np.arctan2(*(end - start)[::-1])
        yaw = poses[-1][2] if poses else heading
        change = wrap(heading - yaw)
        poses += [(*start, yaw + share * change) for share in np.linspace(0, 1, int(abs(change) / turn) + 2)[1:]]
        num_steps = int(np.ceil(np.linalg.norm(end - start) / step_m))
        poses += [(*point, heading) for point in np.linspace(start, end, num_steps + 1)[1:]]
    return np.array(poses)


def ranges_at(walls, pose, bearings):
    """The exact ranges along some bearings, which are infinite without a wall."""
    dx, dy = np.cos(pose[2] + bearings)[:, None], np.sin(pose[2] + bearings)[:, None]
    (start_x, start_y), (wall_x, wall_y) = (walls[:, 0] - pose[:2]).T, (walls[:, 1] - walls[:, 0]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        ranges = (start_x * wall_y - start_y * wall_x) / (dx * wall_y - dy * wall_x)
        along = (start_x * dy - start_y * dx) / (dx * wall_y - dy * wall_x)
    return np.where((ranges > 0) & (along >= 0) & (along <= 1), ranges, np.inf).min(axis=1)


def scan_at(walls, pose, rng, range_m=8.0, fov_deg=180, beams=120):
    """The scan of a lidar with 1 cm of noise."""
    bearings = np.radians(np.linspace(-fov_deg / 2, fov_deg / 2, beams, endpoint=False))
    ranges = ranges_at(walls, pose, bearings)
    ranges = np.where(ranges < range_m, ranges + rng.normal(0, 0.01, beams), np.nan)
    return scan_from_points(ranges[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)]))


def odometry_of(poses, rng, scale=1.0, veer=0.0):
    """What wheels report that overstate distances by `scale` (one, or one for each move) and veer, in rad/m."""
    moves = relative(poses[:-1], poses[1:])
    sizes = np.abs(moves).sum(axis=1, keepdims=True)
    moves[:, 0] *= scale
    moves[:, 2] += veer * moves[:, 0]
    moves += rng.normal(0, 0.01, moves.shape) * np.sqrt(sizes)
    odometry = [poses[0]]
    for move in moves:
        odometry.append(compose(odometry[-1], move))
    return np.array(odometry)


def errors_m(poses, true_poses):
    return np.linalg.norm(poses[..., :2] - true_poses[..., :2], axis=-1)
