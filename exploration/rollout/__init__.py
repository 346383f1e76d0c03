"""The loop in which an agent meets its environments, and the observers that watch it."""
