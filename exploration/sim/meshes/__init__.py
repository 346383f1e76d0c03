"""Floor plans from triangle meshes, and meshes from floor plans. Start with `building`.

A mesh is an array of triangles, [triangle, corner, (x, y, z)]. The own frame of a scene that comes from a mesh is the
frame of the mesh's file, scaled to metres and turned so that z is up.
"""
