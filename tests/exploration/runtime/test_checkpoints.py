"""Reading checkpoint files that are damaged, or that are not ours."""

from pathlib import Path

import pytest
import torch

from exploration.runtime.checkpoints import LATEST, load_checkpoint
from mapper.errors import InputError


class RunsCode:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_damaged_foreign_and_newer_checkpoints_are_refused_and_run_nothing(tiny_run, tmp_path):
    path = tmp_path / "a.pt"
    whole = (tiny_run / LATEST).read_bytes()
    cut_short = whole[: len(whole) // 2]
    with_a_zeroed_block = whole[:-20_000] + bytes(4096) + whole[-20_000 + 4096 :]
    for data in (b"", b"GIF89a", cut_short, with_a_zeroed_block):
        path.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            load_checkpoint(path)
    for content, message in [
        (RunsCode(tmp_path / "ran"), "damaged"),
        ({"a": 1}, "not a"),
        ({"format_version": 1, "config": "{}", "weights": {"mapper": [1]}, "training": {}}, "not a"),
        ({"format_version": 9}, "format 9"),
    ]:
        torch.save(content, path)
        with pytest.raises(InputError, match=message):
            load_checkpoint(path)
    assert not (tmp_path / "ran").exists()
