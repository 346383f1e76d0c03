"""Habitat: its axes, its episode files, and habitat-lab as a backend. Nothing outside this package knows its ways."""
