"""Graph SLAM in the plane, for lidars and depth cameras. `GraphSlam` shows how the parts fit together."""

from mapper.pose.scans import scan_from_points
from mapper.pose.slam.graph_slam import GraphSlam, SlamUpdate

__all__ = ["GraphSlam", "SlamUpdate", "scan_from_points"]
