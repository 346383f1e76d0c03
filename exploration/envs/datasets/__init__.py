"""Scenes and episodes: where they come from, and in what order they run."""
