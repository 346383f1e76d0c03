"""The columns of a viewpoint's features. Trained weights depend on their order and on their scales.

Each feature is shifted and scaled to lie roughly within ±2, and areas are given as square roots. Directions are
mirrored so that the first turn is to the left, which makes what is learned for one side hold for both.
"""

import numpy as np

#: The horizons over which a trip's gain is discounted.
HORIZONS_STEPS = np.array([4.0, 10.0, 25.0])
#: The circle around a place is divided into this many sectors.
NUM_SECTORS = 12
#: The distances over which frontier is weighted by nearness.
FRONTIER_SCALES_M = np.array([2.0, 6.0])

# How the viewpoint was scored.
PRESENT = 0  # 1 for a viewpoint; all columns of an empty record are 0
LOG_UTILITY = 1
RELATIVE_UTILITY = 2  # compared with the best viewpoint's
TRAVELS = 3  # 1 if the robot must drive there, and 0 for a turn on the spot
GAIN = 4
TRAVEL_STEPS = 5

# The turns on the way there and at the end.
FIRST_TURN_SIZE = 6
ANY_FIRST_TURN = 7  # saturates for all but the smallest turns
BEND = 8  # the turn from the heading of departure to that of arrival
BEND_SIZE = 9
SWEEP = 10
SWEEP_SIZE = 11

# Whether the viewpoint continues what the robot was doing.
NEAR_LAST_GOAL = 12
TOWARDS_LAST_GOAL = 13

# The unknown area that the trip there uncovers, when it is played out on the map.
FIRST_TURN_GAIN = 14
FIRST_LOOK_GAIN = 15  # in the first stretch of the drive
LATER_LOOKS_GAIN = 16
DISCOUNTED_GAINS = 17  # one column for each of HORIZONS_STEPS
GAIN_PER_STEP = DISCOUNTED_GAINS + len(HORIZONS_STEPS)
TRIP_STEPS = GAIN_PER_STEP + 1

# What is left to see after the trip. Each has one column for each sector, counted from the robot's heading there.
UNKNOWN_AROUND_END = TRIP_STEPS + 1
WALL_DISTANCE_AROUND_END = UNKNOWN_AROUND_END + NUM_SECTORS
UNKNOWN_AROUND_START = WALL_DISTANCE_AROUND_END + NUM_SECTORS

# The lengths of frontier that the search has reached.
FRONTIER_IN_VIEW = UNKNOWN_AROUND_START + NUM_SECTORS  # in sight of the viewpoint, and within range
FRONTIER_ELSEWHERE = FRONTIER_IN_VIEW + 1  # the rest, to which all further columns refer
FRONTIER_APPROACHED = FRONTIER_ELSEWHERE + 1  # positive for frontier that is nearer to the viewpoint than to the robot
NEAREST_FRONTIER = FRONTIER_APPROACHED + 1  # the distance from the viewpoint
# These two alternate, with one pair for each of FRONTIER_SCALES_M.
FRONTIER_NEAR_VIEWPOINT = NEAREST_FRONTIER + 1
FRONTIER_NEAR_ROBOT = FRONTIER_NEAR_VIEWPOINT + 1

NUM_FEATURES = FRONTIER_NEAR_VIEWPOINT + 2 * len(FRONTIER_SCALES_M)
