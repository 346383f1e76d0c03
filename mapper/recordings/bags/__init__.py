"""Reading ROS 1 and ROS 2 bags, without ROS.

`log` puts the parts together: `storage` opens a bag, `topics` chooses what to read, `poses` finds where each sensor was
in the tree of `tf`, and `messages` decodes scans, depth images and calibrations.
"""
