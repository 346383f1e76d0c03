"""Where the robot is: odometry, corrected from what the depth camera sees."""
