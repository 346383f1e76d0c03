"""Next-best-view planning: finding, scoring and describing the places from which a robot could see more.

A viewpoint's utility is the new area that it brings into view (its information gain), per step of travel and turning.
New area is unknown, or is mapped floor that the task does not count as covered yet. Both are called unknown here. The
candidates are the robot's own place and a lattice of cells in mapped free space.

Start with `finder`, which policies call. It runs `search`, which widens a path search and has `scoring` rate the cells
that it reaches, from `information_gain` and `utility`. The results are the records of `candidates`. For a learned
policy, `features` turns them into the columns that `columns` lists.
"""
