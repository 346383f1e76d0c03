"""The embedded simulator: scenes, scene files, the generator, rendering and motion."""
