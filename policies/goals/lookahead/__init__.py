"""The explorer that looks ahead: a beam search over the robot's actions, with a value past its horizon.

Read `policy` first. It cuts a `crop` from the costmap, and asks a model of the `layout` how likely each unknown sample
is to be floor. The `value` of a place comes from a tour over `clusters` of what is left. The `beam` search tries the
robot's `moves`, and scores each by the `views` that it opens, as far as `visibility` allows.
"""
