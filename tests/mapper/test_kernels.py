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


def said(setup="", **variables):
    command = [sys.executable, "-c", setup + PROGRAM]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True, capture_output=True).stderr


def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    assert [said(NUMBA_CACHE_DIR=str(tmp_path)).count(b"Compiling") for _ in range(2)] == [1, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="numba tries other folders there")
def test_kernels_run_where_no_folder_can_be_written():
    setup = "import tempfile\ndef refuse(**given): raise PermissionError\ntempfile.TemporaryFile = refuse"
    assert b"No folder can keep them" in said(setup)
