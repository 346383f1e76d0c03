"""The embedded simulator, which runs batches of disc-shaped robots in floor plans and meshes.

- `scene` defines a floor plan, and `layout` the part of it that a robot can reach.
- `surface` defines the layered surface on which a robot drives in a mesh.
- `generation` makes scenes from a seed, and `maps` makes floor plans from two-dimensional files.
- `meshes` reads meshes, and finds their surfaces and their floors.
- `scene_files` finds such files in a folder.
- `sensors` renders what a robot senses in a floor plan, and `motion` drives it there and lets people walk.
  Neither uses the other.
- `noise` makes the wheels, the odometry and the sensors imperfect.

A *row* is one robot's place in a batch. Functions take arrays for the whole batch, and the indices `rows` to work on.
"""
