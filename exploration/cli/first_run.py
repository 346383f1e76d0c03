"""Compiling on a second core during the first run.

numba compiles a kernel when it is first called, so an episode would compile all of its kernels in turn. Meanwhile a
helper process builds the same agent and rehearses it, which compiles about half of them. The two share nothing but the
kernels' cache, and whatever the helper does not compile, the episode does.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from yacs.config import CfgNode

from exploration.agents.hierarchical import Agent
from exploration.agents.rehearsal import rehearse
from exploration.builders.agents import build_agent
from exploration.config import with_overrides
from exploration.evaluation.processes import exit_with_parent
from exploration.runtime.machine import allowed_threads, limit_threads
from exploration.runtime.memory import available_bytes
from mapper.kernels import was_never_compiled
from policies.planning.costmap_update import update_costmaps

_STANDARD_ERROR = 2
_MIN_FREE_BYTES = 2_000_000_000  # The helper must never be why a run lacks memory.
#: A learned local policy would need images, and has no kernels.
_HELPER_OVERRIDES = ("DEVICE", "cpu", "LOCAL.POLICY", "follower")


@contextmanager
def compiling_ahead(config: CfgNode) -> Iterator[None]:
    """If no agent has planned here before, rehearse this one in a helper process, which ends with the block.

    The agent must have no parts of the user's, whose code would then run twice.
    """
    with ExitStack() as stack:
        if _is_helper_of_use(config):
            # A spawned process would begin with seconds of imports. Only on Linux is forking safe enough.
            helper = multiprocessing.get_context("fork").Process(target=_run_helper, args=(config,), daemon=True)
            with suppress(OSError):  # The helper only saves time.
                helper.start()
                stack.callback(helper.join)
                stack.callback(helper.kill)
        yield


def _is_helper_of_use(config: CfgNode) -> bool:
    plans_for_first_time = config.MODE == "hierarchical" and was_never_compiled(update_costmaps)
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return plans_for_first_time and can_fork and allowed_threads() > 1 and available_bytes() > _MIN_FREE_BYTES


def _run_helper(config: CfgNode) -> NoReturn:
    """Rehearse the agent, and end this process. It shows no warning or error, since the real run reports its own."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends the helper.
        logging.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STANDARD_ERROR)
        threading.Thread(target=exit_with_parent, daemon=True).start()
        limit_threads(1)  # The parent's pools of threads do not survive a fork.
        agent = build_agent(with_overrides(config, _HELPER_OVERRIDES), may_climb=False)
        assert isinstance(agent, Agent)
        rehearse(agent)
    finally:
        os._exit(0)
