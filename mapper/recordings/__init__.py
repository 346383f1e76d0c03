"""Maps from recordings: folders of depth images, ROS bags and CARMEN logs.

Start with `pipeline`, whose `map_recording` calls the other parts in order:

- `opening` hands a path to its reader: `layouts` for a folder, `bags` or `carmen`. Each gives a stream of the readings
  that `logs` defines.
- `agreement` checks a folder's poses against its images.
- `log_floor` and `floor` find which way is up.
- `correction` runs graph SLAM over poses that come from odometry.
- `drawing` feeds the readings to `builder`, which makes the map.
"""
