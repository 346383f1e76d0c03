"""The default of THREADS stays within what the process has been given, and the heap asks for huge pages."""

import os
import platform
import re
from pathlib import Path

import cv2
import psutil
import pytest
import torch

from exploration.config import load_config
from exploration.runtime.machine import keep_freed_memory, limit_threads, threads_per_process
from exploration.training.run import open_run
from tests.support.worlds import TINY


@pytest.fixture
def machine(monkeypatch):
    def pretend(affinity=16, quota=16, omp=""):
        monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(affinity)), raising=False)
        monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: quota)
        monkeypatch.setenv("OMP_NUM_THREADS", omp)

    return pretend


@pytest.mark.parametrize(
    ("limits", "processes", "threads"),
    [
        ({}, 1, 4),
        ({}, 8, 2),
        ({"omp": "1"}, 1, 1),
        ({"omp": "2"}, 4, 2),  # it counts for each process, not for all together
        ({"omp": "3,1"}, 1, 3),
        ({"omp": "64"}, 8, 2),
        ({"omp": "0"}, 1, 4),
        ({"omp": "many"}, 1, 4),
        ({"affinity": 2}, 1, 2),
        ({"affinity": 2}, 3, 1),
        ({"quota": 6}, 2, 3),
    ],
)
def test_a_share_is_capped_by_openmps_variable_the_affinity_and_the_quota(machine, limits, processes, threads):
    machine(**limits)
    assert threads_per_process(processes) == threads


def test_training_keeps_to_one_thread_if_openmp_is_told_to(machine, tmp_path):
    machine(omp="1")
    with open_run(load_config("explore_flat", [*TINY, "THREADS", 0]), tmp_path):
        assert torch.get_num_threads() == 1


def test_a_number_given_for_threads_is_not_capped(machine):
    machine(omp="1")
    limit_threads(2)
    assert torch.get_num_threads() == 2


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not Path("/sys/kernel/mm/transparent_hugepage").exists(),
    reason="needs glibc, and Linux's transparent huge pages",
)
def test_the_heap_asks_for_huge_pages_without_taking_up_their_memory(monkeypatch):
    monkeypatch.delenv("NUMPY_MADVISE_HUGEPAGE", raising=False)
    resident_before = psutil.Process().memory_info().rss
    keep_freed_memory()
    assert psutil.Process().memory_info().rss - resident_before < 100 * 2**20

    heap_parts = re.findall(r"\[heap\]\nSize: +(\d+) kB.*?VmFlags:(.*?)\n", Path("/proc/self/smaps").read_text(), re.S)
    assert sum(int(size_kb) for size_kb, flags in heap_parts if "hg" in flags.split()) > 400 * 2**10


def test_numpys_variable_turns_huge_pages_off(monkeypatch):
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "0")
    monkeypatch.setattr("exploration.runtime.machine._advise_huge_pages", lambda libc: pytest.fail("It asked."))
    keep_freed_memory()
