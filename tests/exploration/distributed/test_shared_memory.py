"""Collective operations through shared memory. Each worker is a thread here, with pipes and a mapping of its own."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from exploration.distributed import shared_memory


@pytest.fixture(autouse=True)
def small_slots(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_memory, "_MEMORY_FOLDER", str(tmp_path))
    monkeypatch.setattr(shared_memory, "_SLOT_BYTES", 64)


def run_workers(size, work, timeout_s=60):
    """Return `work(rank, group)` of each worker."""
    barrier = threading.Barrier(size, timeout=60)
    values = [None] * size

    def run(rank):
        def all_gather(value):
            values[rank] = value
            barrier.wait()
            gathered = list(values)
            barrier.wait()
            return gathered

        with shared_memory.open_shared_memory(rank, size, all_gather, timeout_s) as group:
            return work(rank, group)

    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(run, range(size)))


@pytest.mark.parametrize("size", [2, 5])
def test_all_workers_get_the_same_sums_of_arrays_of_any_length(size):
    arrays = [np.random.default_rng(length).normal(size=(size, length)).astype(np.float32) for length in range(1, 50)]

    def work(rank, group):
        sums = [array[rank].copy() for array in arrays]
        for array in sums:
            group.all_reduce(array)
        return np.concatenate(sums)

    first, *others = run_workers(size, work)
    np.testing.assert_allclose(first, np.concatenate(arrays, axis=1).sum(axis=0, dtype=float), atol=1e-5)
    assert all(np.array_equal(first, other) for other in others)


def test_values_of_different_lengths_are_gathered_in_the_order_of_the_ranks():
    rounds = [[None, "a" * length, {"b": list(range(40))}] for length in range(150)]
    assert run_workers(3, lambda rank, group: [group.all_gather(values[rank]) for values in rounds]) == [rounds] * 3


def test_a_worker_that_has_ended_is_noticed():
    with pytest.raises(ConnectionError):
        run_workers(2, lambda rank, group: rank == 0 and group.all_gather(0))


def test_a_worker_that_hangs_is_named_after_the_timeout():
    gave_up = threading.Event()

    def work(rank, group):
        if rank == 1:
            return gave_up.wait(60)
        with pytest.raises(TimeoutError, match="worker 1 did not answer"):
            group.all_gather(0)
        gave_up.set()

    run_workers(2, work, timeout_s=0.01)


def test_no_file_outlasts_the_start(tmp_path):
    assert run_workers(2, lambda rank, group: rank == 0 and list(tmp_path.iterdir()))[0] == []


def test_if_one_worker_cannot_see_the_folder_none_shares_memory(monkeypatch):
    first_turn = threading.Lock()
    memmap = np.memmap

    def missing_once(path, *arguments, **keywords):
        return memmap(Path(path, "missing") if first_turn.acquire(blocking=False) else path, *arguments, **keywords)

    monkeypatch.setattr(np, "memmap", missing_once)
    assert run_workers(3, lambda rank, group: group) == [None] * 3


def test_a_host_without_the_folder_shares_no_memory(tmp_path):
    tmp_path.rmdir()
    assert run_workers(2, lambda rank, group: group) == [None] * 2


def test_a_full_folder_shares_no_memory_and_keeps_no_file(tmp_path, monkeypatch):
    def run_out_of_space(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    assert run_workers(2, lambda rank, group: group) == [None] * 2
    assert list(tmp_path.iterdir()) == []
