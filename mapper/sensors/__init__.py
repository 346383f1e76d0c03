"""Range sensors, and what their readings say about the space around the robot."""
