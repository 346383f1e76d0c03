"""What acts: the hierarchy, flat networks and users' classes, for a batch or for one robot."""
