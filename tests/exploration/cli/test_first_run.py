"""A helper compiles kernels during the first run: only those that the run needs, silently, and no longer than it."""

import logging
import multiprocessing
import os
import sys
import time

import numba
import pytest

from exploration.agents.rehearsal import rehearse
from exploration.builders.agents import build_agent
from exploration.cli import first_run, main
from exploration.config import load_config
from mapper.kernel_compiler import KernelDispatcher

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the helper is forked")


def kernels_called_by(work):
    """Return the module, name and argument types of each kernel that Python calls."""
    calls = set()
    call = KernelDispatcher.__call__

    def note_and_call(kernel, *arguments):
        calls.add((kernel.py_func.__module__, kernel.__name__, tuple(map(numba.typeof, arguments))))
        return call(kernel, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KernelDispatcher, "__call__", note_and_call)
        work()
    return calls


def test_the_rehearsal_calls_the_largest_kernels_and_only_such_as_an_episode_calls(tmp_path):
    words = ["eval", "frontier", "--out", str(tmp_path), "--scenes", "generated:val/0", "--episodes", "1"]
    needed = kernels_called_by(lambda: main([*words, "--steps", "40"]))
    rehearsed = kernels_called_by(lambda: rehearse(build_agent(load_config("frontier"))))
    # The search for a path is needed only once a path is blocked, which may take hundreds of steps.
    assert {module for module, _, _ in rehearsed - needed} <= {"policies.planning.search"}
    largest = {"mapper.grid.evidence", "policies.goals.viewpoints.search", "policies.planning.smoothing"}
    assert largest <= {module for module, _, _ in rehearsed & needed}


@pytest.fixture
def _first_run_on_two_cores(monkeypatch):
    monkeypatch.setattr(first_run, "was_never_compiled", lambda kernel: True)
    monkeypatch.setattr(first_run, "allowed_threads", lambda: 2)
    monkeypatch.setattr(first_run, "available_bytes", lambda: 10**10)


def helpers():
    return [child for child in multiprocessing.active_children() if type(child).__name__ == "ForkProcess"]


@pytest.mark.usefixtures("_first_run_on_two_cores")
def test_the_helper_rehearses_and_ends_with_the_run(monkeypatch):
    has_begun = multiprocessing.get_context("fork").Event()
    monkeypatch.setattr(first_run, "rehearse", lambda agent: (has_begun.set(), time.sleep(600)))
    with first_run.compiling_ahead(load_config("frontier")):
        assert has_begun.wait(60)
        assert len(helpers()) == 1
    assert not helpers()


@pytest.mark.usefixtures("_first_run_on_two_cores")
def test_a_helper_that_fails_is_not_heard_of(monkeypatch, capfd):
    def fail(agent):
        logging.getLogger("mapper").warning("a warning")
        os.write(2, b"a library's message")
        raise RuntimeError

    monkeypatch.setattr(first_run, "rehearse", fail)
    with first_run.compiling_ahead(load_config("frontier")):
        for helper in helpers():
            helper.join()
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("_first_run_on_two_cores")
@pytest.mark.parametrize(
    ("mode", "changes"),
    [
        pytest.param("flat", {}, id="an agent that does not plan"),
        pytest.param("hierarchical", {"was_never_compiled": lambda kernel: False}, id="a later run"),
        pytest.param("hierarchical", {"allowed_threads": lambda: 1}, id="one core"),
        pytest.param("hierarchical", {"available_bytes": lambda: 10**9}, id="little memory"),
    ],
)
def test_there_is_no_helper_where_it_would_not_help(monkeypatch, mode, changes):
    for name, replacement in changes.items():
        monkeypatch.setattr(first_run, name, replacement)
    with first_run.compiling_ahead(load_config("frontier", ["MODE", mode])):
        assert not helpers()
