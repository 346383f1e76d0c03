"""Translation of Habitat-era yacs configs into this project's keys.

It takes the files of OccupancyAnticipation, habitat-baselines up to 0.2.2, and habitat-pointnav-aux. In this package,
a *setting* is an entry of such a file, such as `RL.PPO.lr`, and a *key* is one of this project's, such as
`FLAT.ADAM.LR`.

1. `reading.py` merges an experiment file, its task file and the overrides into one flat mapping.
2. `table.py` has a rule for each setting. Most rules copy the value to one key.
3. `combined.py` works out the keys that depend on several settings.
4. `translation.py` applies both, and `report.py` tells the user what became of each setting.
"""
