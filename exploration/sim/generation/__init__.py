"""Procedural buildings, each of which follows from a seed. Start with `generator`.

The order of the random draws defines the buildings. Adding, removing or moving one changes every later building part,
and so the scenes that published results were measured in.
"""
