"""The config keys that belong to no section."""

from __future__ import annotations

from exploration.config.keys.key import RANDOM_SEED, Key, Section, between

TOP_LEVEL: Section = {
    "SEED": Key(
        0,
        "The random seed for the networks' initial weights, the episodes, the noise and all sampling.",
        RANDOM_SEED,
    ),
    "DEVICE": Key(
        "auto",
        "The device that runs the networks: `cpu`, `cuda`, `cuda:N`, or `auto`, which picks CUDA if it is available.",
    ),
    "THREADS": Key(
        0,
        "The number of CPU threads in each worker process. With 0, a worker takes its share of the cores, up to 4.",
        between(0, 1024),
    ),
    "MODE": Key(
        "hierarchical",
        "The kind of agent. A `hierarchical` agent has a mapper, a global policy, a planner and a local policy. A "
        "`flat` agent has one network that turns observations into actions. "
        "You can also register your own.",
    ),
}
