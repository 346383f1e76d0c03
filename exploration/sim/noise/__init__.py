"""Imperfect wheels, odometry and sensors.

`Noise` says how much of each kind there is, and `NoiseModel` applies it to a batch of robots. Each kind of noise has
its own random stream in each robot's episode.
"""

from exploration.sim.noise.model import Disturbances, Noise, NoiseModel, NoiseStreams

__all__ = ["Disturbances", "Noise", "NoiseModel", "NoiseStreams"]
