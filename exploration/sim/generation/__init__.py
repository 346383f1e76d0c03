"""Procedural buildings, each of which follows from a seed. Start with `generator`.

`finishes` adds dark surfaces and glass, to these buildings or to any other scene.

The order of the random draws defines the buildings. Adding, removing or moving a draw changes the building of every
seed, and with it the scenes that published results were measured in.
"""
