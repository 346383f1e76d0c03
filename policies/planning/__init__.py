"""From a goal to a waypoint: the costmap, path search, recovery and traffic between teammates."""
