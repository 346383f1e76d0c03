"""The loop in which an agent acts in its environments, and the interface of the observers that watch it."""
