"""Importing plug-ins in a test, without leaving them in the registries."""

import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.config.keys import KEYS
from exploration.training.builders.rewards import REWARDS
from tests.support.worlds import ROOT

NETWORK = str(ROOT / "examples/own_network.py")
REWARD = str(ROOT / "examples/own_training_reward.py")


@contextmanager
def forgetting_plugins():
    """After the block, the process is as if the example network and reward had never been imported."""
    with ExitStack() as stack:
        for registry in (KEYS, GLOBAL_POLICIES, REWARDS):
            stack.enter_context(mock.patch.dict(registry))
        stack.enter_context(mock.patch.object(sys, "path", list(sys.path)))
        for name in ("own_network", "own_training_reward"):
            stack.callback(sys.modules.pop, name, None)
        yield
