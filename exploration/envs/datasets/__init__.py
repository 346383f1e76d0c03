"""Scenes and episodes: where they come from, and in what order they run.

- `scenes` turns what the user names (files, folders and generated splits) into a list of `SceneSource`.
- `episode_files` reads and writes Habitat's lists of episodes.
- `episodes` defines an `Episode`, and the orders in which training and evaluation run them.
- `layouts` loads the part of a scene that an episode takes place in.

Nothing here needs Habitat to be installed.
"""
