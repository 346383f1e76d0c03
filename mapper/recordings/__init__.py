"""Maps from a camera that moves freely, given its depth images and its poses."""
