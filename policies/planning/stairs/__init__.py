"""Finding and taking stairs and ramps, on a `mapper.grid.voxels.VoxelMap`.

`graph` says where the robot can drive, `routes` chooses where it should, and `driving` takes it there.
"""
