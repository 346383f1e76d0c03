"""Rendering what a robot senses: depth, colour, labels and lidar scans."""
