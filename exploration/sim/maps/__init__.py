"""Floor plans from two-dimensional files: ROS maps, bare images and HouseExpo houses."""
