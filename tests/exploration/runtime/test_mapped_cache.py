"""The cache of arrays that are mapped into memory."""

import os

import numpy as np
import psutil
import pytest

from exploration.runtime import mapped_cache
from exploration.runtime.mapped_cache import cached_mapped

ARRAYS = {
    "transposed": np.arange(3000, dtype=np.float32).reshape(3, -1).T,
    "empty": np.zeros((0, 3), np.int32),
    "names": np.array(["sofa", "tür"]),
    "number": np.array(2.5),
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = tmp_path / "source"
    path.write_text("one")
    return path


def entries(source):
    return sorted(source.parent.rglob("*.arrays"))


def is_made_anew(source, recipe=""):
    """Ask for `ARRAYS`, check them, and return whether they had to be made."""
    calls = []
    arrays = cached_mapped(source, recipe, lambda: calls.append(recipe) or ARRAYS)
    np.testing.assert_equal(arrays, ARRAYS)
    return bool(calls)


def test_arrays_are_made_once_for_each_recipe_and_state_of_the_source(source):
    assert is_made_anew(source)
    assert not is_made_anew(source)
    assert is_made_anew(source, "another recipe")
    source.write_text("three")
    assert is_made_anew(source)


def test_writing_to_an_array_does_not_change_the_cache(source):
    cached_mapped(source, "", lambda: ARRAYS)["transposed"][:] = 0
    assert not is_made_anew(source)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:3000], lambda data: data[:3000] + b"wrong" + data[3005:]]
)
def test_a_damaged_entry_is_replaced(source, damage):
    is_made_anew(source)
    (entry,) = entries(source)
    entry.write_bytes(damage(entry.read_bytes()))
    assert is_made_anew(source)
    assert not is_made_anew(source)


def test_a_cache_that_cannot_be_written_costs_only_time(source):
    (source.parent / "cache").write_text("a file in the folder's place")
    assert is_made_anew(source)
    assert is_made_anew(source)


def test_a_full_cache_drops_the_entry_that_has_gone_unused_for_longest(source, monkeypatch):
    is_made_anew(source, "first")
    is_made_anew(source, "second")
    for entry in entries(source):
        os.utime(entry, (0, 0))
        monkeypatch.setattr(mapped_cache, "MAX_CACHE_BYTES", 2.5 * entry.stat().st_size)
    is_made_anew(source, "first")
    is_made_anew(source, "third")
    assert len(entries(source)) == 2
    assert not is_made_anew(source, "first")


def test_a_full_cache_drops_what_a_killed_process_left_but_no_other_file(source, monkeypatch):
    is_made_anew(source)
    (entry,) = entries(source)
    left = entry.rename(entry.with_name(f".{entry.name}.1.partial"))
    other = entry.with_name("notes.partial")
    other.write_text("mine")
    monkeypatch.setattr(mapped_cache, "MAX_CACHE_BYTES", 0)
    is_made_anew(source)
    assert (left.exists(), other.exists()) == (False, True)


def test_an_entry_is_closed_with_its_arrays(source):
    arrays = cached_mapped(source, "", lambda: ARRAYS)
    open_files = psutil.Process().num_fds()
    del arrays
    assert psutil.Process().num_fds() == open_files - 1
