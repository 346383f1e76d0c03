"""The cache of compressed arrays."""

import numpy as np

from exploration.runtime.cache import cache_path, cached


def test_a_damaged_entry_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = tmp_path / "source"
    source.touch()
    arrays = {"squares": np.arange(20) ** 2}
    cached(source, "", lambda: arrays)
    entry = cache_path(source, "")
    whole = entry.read_bytes()
    for place in range(0, len(whole), 3):
        entry.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        np.testing.assert_equal(cached(source, "", lambda: arrays), arrays)
