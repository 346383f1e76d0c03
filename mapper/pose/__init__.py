"""Pose estimation: the odometry, corrected by a learned estimator, by scan matching, or by both."""
