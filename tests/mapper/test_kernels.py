"""The user is told when kernels are compiled, and they run even where they cannot be kept."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba import types

from mapper.kernels import inner_kernel, kernel
from tests.support.worlds import ROOT

PROGRAM = """
import logging, numpy
from mapper.grid.pieces import mark_windows, new_piece_masks
logging.basicConfig(level=logging.INFO)
mark_windows(numpy.arange(1), new_piece_masks(1), numpy.zeros((1, 4), numpy.int64))
"""


def stderr_of_program(setup="", **variables):
    command = [sys.executable, "-c", setup + PROGRAM]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True, capture_output=True).stderr


def test_only_the_first_run_says_that_it_is_compiling_even_if_two_start_at_once(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(stderr_of_program, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sorted(run.result().count(b"Compiling") for run in runs) == [0, 1]
    assert b"Compiling" not in stderr_of_program(NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="numba tries other folders there")
def test_kernels_run_where_no_folder_can_be_written():
    setup = "import tempfile\ndef refuse(**given): raise PermissionError\ntempfile.TemporaryFile = refuse"
    assert b"No folder can keep them" in stderr_of_program(setup)


@kernel
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@inner_kernel
def doubled(n):
    return 2 * n


@kernel
def doubled_factorials():
    return doubled(factorial(3) + factorial(4))


def test_a_kernel_can_be_called_by_python_by_another_kernel_and_by_itself():
    assert factorial(5) == 120
    assert doubled_factorials() == 60


def test_calling_an_inner_kernel_from_python_is_an_error_that_names_it():
    doubled_factorials()
    with pytest.raises(TypeError, match="Only kernels can call doubled"):
        doubled(1)


@kernel
def print_sum_of_squares(count):
    def square(number):
        return number * number

    print(square(count - 1) + square(count))


@kernel
def print_through_a_callee():
    print_sum_of_squares(3)


def test_a_kernel_that_another_calls_can_print_and_have_closures(capsys):
    print_through_a_callee()
    assert capsys.readouterr().out == "13\n"


def test_numba_is_left_as_it_was_for_the_users_own_functions():
    doubled_factorials()
    assert types.Function.get_call_type.__module__.startswith("numba.")
