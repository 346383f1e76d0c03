"""Sensors to maps: projection, anticipation, registration, the growing grid and map files."""
