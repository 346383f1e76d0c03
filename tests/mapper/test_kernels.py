"""The user is told when kernels are compiled, and they run even where they cannot be kept."""

import os
import subprocess
import sys

import pytest

from tests.support.worlds import ROOT

PROGRAM = """
import logging, numpy
from mapper.kernels import Ragged
logging.basicConfig(level=logging.INFO)
Ragged(1, numpy.zeros(1))
"""


def stderr_of_program(setup="", **variables):
    command = [sys.executable, "-c", setup + PROGRAM]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True, capture_output=True).stderr


def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    assert stderr_of_program(NUMBA_CACHE_DIR=str(tmp_path)).count(b"Compiling") == 1
    assert b"Compiling" not in stderr_of_program(NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="numba tries other folders there")
def test_kernels_run_where_no_folder_can_be_written():
    setup = "import tempfile\ndef refuse(**given): raise PermissionError\ntempfile.TemporaryFile = refuse"
    assert b"No folder can keep them" in stderr_of_program(setup)
