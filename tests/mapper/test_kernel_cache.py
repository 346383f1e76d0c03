"""A kernel is compiled again when something that it uses has been edited, and only then."""

import errno
import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from mapper import kernel_cache

SOURCES = {
    "robot_constants": """
from typing import NamedTuple
import numpy as np

WHEELS = 2
OFFSETS = np.array([10, 20])
UNUSED = 0

class Size(NamedTuple):
    width: int
    length: int

SIZE = Size(width=3, length=4)
""",
    "robot_parts": """
from mapper.kernels import inline_kernel, kernel
from robot_constants import WHEELS

@inline_kernel
def axles(spare=0):
    return WHEELS // 2 + spare

@kernel
def bolts():
    return 100 * axles()
""",
    "robot_kernel": """
import robot_constants
from mapper.kernels import kernel
from robot_parts import bolts

@kernel
def total(size):
    return bolts() + robot_constants.OFFSETS[1] + size.width
""",
}


@pytest.fixture
def run_with_edit(tmp_path, monkeypatch):
    """Import the sources anew, as a new process would. Returns the kernel's result, and whether it was compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache misses edits within one second
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(before="", after=""):
        for name, source in SOURCES.items():
            path = tmp_path / f"{name}.py"
            edited = source.replace(before, after)
            if not path.exists() or path.read_text() != edited:
                path.write_text(edited)
        importlib.invalidate_caches()
        try:
            total = importlib.import_module("robot_kernel").total
            result = total(sys.modules["robot_constants"].SIZE)
        finally:
            for name in SOURCES:
                sys.modules.pop(name, None)
        return result, bool(total.stats.cache_misses)

    return run


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param("WHEELS = 2", "WHEELS = 4", 223, id="a constant two calls away"),
        pytest.param("[10, 20]", "[10, 50]", 153, id="an array read through its module"),
        pytest.param("100 *", "700 *", 723, id="a kernel that it calls"),
        pytest.param("spare=0", "spare=2", 323, id="an inlined kernel's default"),
        pytest.param("Size", "Extent", 123, id="the name of an argument's class"),
        pytest.param("width: int\n    length", "length: int\n    width", 123, id="the order of an argument's fields"),
    ],
)
def test_a_kernel_follows_an_edit_in_another_file(run_with_edit, before, after, expected):
    assert run_with_edit() == (123, True)
    assert run_with_edit(before, after) == (expected, True)


def test_an_edit_to_something_that_a_kernel_does_not_use_compiles_nothing(run_with_edit):
    assert run_with_edit() == (123, True)
    assert run_with_edit("UNUSED = 0", "UNUSED = 1") == (123, False)
    assert run_with_edit("@inline_kernel", "# A comment that moves every line.\n@inline_kernel") == (123, False)


def test_an_edit_to_a_file_that_defines_operators_compiles_a_kernel_again(run_with_edit, monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_cache, "_OPERATOR_FILES", [tmp_path / "robot_constants.py"])
    assert run_with_edit() == (123, True)
    assert run_with_edit("UNUSED = 0", "UNUSED = 1") == (123, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_damaged_cache_file_is_replaced(run_with_edit, tmp_path, suffix, kept_bytes):
    run_with_edit()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert run_with_edit() == (123, True)
    assert run_with_edit() == (123, False)


def test_a_kernel_that_finds_the_disk_full_runs_and_names_the_folder_once(run_with_edit, monkeypatch, tmp_path, caplog):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", refuse)
    assert [run_with_edit(), run_with_edit()] == [(123, True)] * 2
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert str(tmp_path / "cache") in warning
    assert "No space left" in warning


def test_asking_for_checked_indices_does_not_return_a_kernel_without_them(run_with_edit, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert run_with_edit() == (123, True)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    assert run_with_edit() == (123, True)


def test_an_interruption_while_a_kernel_is_saved_does_not_bring_back_its_old_code(run_with_edit, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    edit = ("+ size.width", "+ 10 * size.width")
    assert run_with_edit() == (123, True)
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_with_edit(*edit)
    assert run_with_edit(*edit) == (150, True)
