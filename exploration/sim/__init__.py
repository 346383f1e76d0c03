"""The embedded simulator, which runs batches of disc-shaped robots in floor plans.

- `scene` defines a floor plan, and `layout` the part of it that a robot can reach.
- `generation`, `maps` and `meshes` make floor plans: from a seed, from a two-dimensional file, or from a triangle mesh.
- `scene_files` finds such files in a folder.
- `sensors` renders what a robot senses in a floor plan, and `motion` drives it there and lets people walk.
  Neither uses the other.
- `noise` makes the wheels, the odometry and the sensors imperfect.

A *row* is one robot's place in a batch. Functions take arrays for the whole batch, and the indices `rows` to work on.
"""
