"""Flat policies: one network from observations to actions, with no map and no planner."""

from policies.flat.robot import FlatNetwork
from policies.flat.settings import FlatSettings

__all__ = ["FlatNetwork", "FlatSettings"]
