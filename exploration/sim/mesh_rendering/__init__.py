"""A software renderer of triangle meshes: depth, colour, classes and lidar scans.

`drawable.py` prepares a mesh and `renderer.py` renders it for a batch of robots. The other modules are their parts.
"""
