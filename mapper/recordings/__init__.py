"""Maps from a depth camera that moves freely in three dimensions, given its images and its poses.

`builder` makes the map. `layouts` reads a recording's folder, `agreement` checks its poses against its images, and
`floor` finds which way is up.
"""
