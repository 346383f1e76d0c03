"""Reading and writing files: ROS maps, images, YAML, and atomic writes."""
