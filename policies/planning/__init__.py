"""Path planning, which turns a distant goal into a nearby waypoint.

Start with `planner`, which uses `costmap` for the map, `search` for paths and `smoothing` for waypoints. `dijkstra` is
the incremental search of frontier exploration. `recovery` frees a robot that is stuck, and `traffic` lets teammates
pass each other.
"""
