"""What the real wandb package records of a run. It works offline here, and contacts nothing."""

import json
import signal
import struct
import sys
from contextlib import suppress

import psutil
import pytest

from exploration.distributed.signals import Interrupted
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.curricula import CURRICULA
from exploration.training.run import train
from mapper.errors import InputError
from tests.support.toys import toy_config
from tests.support.worlds import logged

STEPS_PER_ROUND = 192


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    import wandb  # only now, since it reads the variables

    yield
    with suppress(ConnectionError):  # one test ends wandb's process
        wandb.teardown()


def config_for(rounds, *overrides):
    return toy_config("Faint", "TRAIN.WANDB_PROJECT", "mine", "TRAIN.TOTAL_STEPS", rounds * STEPS_PER_ROUND, *overrides)


def take_records(run):
    """Read and remove what `wandb sync` would upload. It is a LevelDB log: 32 kB blocks of fragments of records."""
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    wandb.teardown()  # which closes the file
    [path] = run.glob("wandb/offline-run-*/*.wandb")
    content = path.read_bytes()
    path.unlink()
    header = struct.Struct("<IHB")
    block_size = 32768
    first_or_middle = (2, 3)  # These are the kinds of fragment after which a record goes on.
    records = []
    fragments = b""
    position = 7  # after the file's own header
    while position + header.size <= len(content):
        _checksum, length, kind = header.unpack_from(content, position)
        position += header.size + length
        fragments += content[position - length : position]
        if kind not in first_or_middle:
            records.append(Record.FromString(fragments))
            fragments = b""
        if -position % block_size < header.size:
            position += -position % block_size
    return records


def of_kind(kind, records):
    return [getattr(record, kind) for record in records if record.HasField(kind)]


def test_wandb_gets_every_entry_under_one_id_and_a_finished_run_is_a_success(tmp_path, offline):
    records = []
    for rounds in (1, 2):
        train(config_for(rounds), tmp_path / "run")
        records += take_records(tmp_path / "run")
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in history.item}
        for history in of_kind("history", records)
    ]
    entries = [{name: value for name, value in row.items() if not name.startswith("_")} for row in rows]
    assert entries == logged(tmp_path / "run")
    assert len({(start.project, start.run_id) for start in of_kind("run", records)}) == 1
    assert [ending.exit_code for ending in of_kind("exit", records)] == [0, 0]


@pytest.mark.parametrize(
    ("error", "exit_code"), [(ValueError("The wheels fell off."), 1), (Interrupted(signal.SIGTERM), 143)]
)
def test_a_run_that_ends_early_is_not_recorded_as_a_success(tmp_path, offline, monkeypatch, error, exit_code):
    def fail_after_a_round(course, share_done):
        if share_done:
            raise error

    monkeypatch.setitem(CURRICULA, "failing", fail_after_a_round)
    with pytest.raises(type(error)):
        train(config_for(2, "TRAIN.CURRICULUM", "failing"), tmp_path / "run")
    assert [ending.exit_code for ending in of_kind("exit", take_records(tmp_path / "run"))] == [exit_code]


def test_a_sigterm_that_also_ends_wandbs_process_still_leaves_a_checkpoint(tmp_path, offline, monkeypatch):
    earlier_children = set(psutil.Process().children())

    def cancel_the_job(course, share_done):
        if share_done == 0.25:
            [service] = set(psutil.Process().children()) - earlier_children
            service.terminate()
            service.wait()
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setitem(CURRICULA, "cancelled", cancel_the_job)
    with pytest.raises(Interrupted):
        train(config_for(4, "TRAIN.CURRICULUM", "cancelled"), tmp_path / "run")
    assert load_checkpoint(tmp_path / "run").training["steps"] > STEPS_PER_ROUND


def test_the_absence_of_wandb_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="needs wandb"):
        train(config_for(1), tmp_path)
