"""Moving a robot through a scene, and the true distances within it."""
