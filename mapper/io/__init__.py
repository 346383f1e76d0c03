"""Reading and writing files: text, YAML, images and ROS maps."""
