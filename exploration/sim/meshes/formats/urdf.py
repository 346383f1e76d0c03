"""The meshes of a URDF file, which is how Habitat's datasets describe cupboards, fridges and doors."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from exploration.sim.meshes.formats.model import reporting_damage, transform_of
from mapper.io.text_files import read_bytes


def read_visuals(path: Path) -> list[tuple[str, np.ndarray]]:
    """Return the name of each visual mesh and its 4 × 4 transform in the root link's frame, with all joints at zero."""
    with reporting_damage(path):
        robot = ElementTree.fromstring(read_bytes(path))
        joints = {joint.findall("child")[0].attrib["link"]: joint for joint in robot.findall("joint")}
        visuals = []
        for link in robot.findall("link"):
            pose = _link_pose(link.attrib["name"], joints)
            for visual in link.findall("visual"):
                for mesh in visual.findall("geometry/mesh"):
                    scaling = transform_of(scale=_vector(mesh.get("scale", "1 1 1")))
                    visuals.append((mesh.attrib["filename"], pose @ _origin(visual) @ scaling))
        return visuals


def _link_pose(link: str, joints: dict[str, ElementTree.Element]) -> np.ndarray:
    """Return a link's transform in the root link's frame. `joints` holds the joint that carries each link."""
    pose = np.eye(4)
    for _ in range(len(joints) + 1):
        if link not in joints:
            return pose
        pose = _origin(joints[link]) @ pose
        link = joints[link].findall("parent")[0].attrib["link"]
    raise ValueError("its joints form a circle")


def _origin(element: ElementTree.Element) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    origin = element.find("origin")
    values = {} if origin is None else origin.attrib
    rotation = Rotation.from_euler("xyz", _vector(values.get("rpy", "0 0 0")))
    return transform_of(_vector(values.get("xyz", "0 0 0")), rotation.as_quat())


def _vector(text: str) -> np.ndarray:
    return np.array(text.split(), float)
