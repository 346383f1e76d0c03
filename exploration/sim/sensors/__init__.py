"""What a robot senses in a floor plan: depth, colour, labels and lidar scans. Start with `renderer`."""
