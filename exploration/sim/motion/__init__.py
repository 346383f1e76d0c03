"""How a robot moves through a floor plan, and the lengths of the shortest paths in it. Start with `surface`."""
