"""Buildings from triangle meshes, and back. The scene's frame is the mesh's own, in metres, turned so that z is up."""
