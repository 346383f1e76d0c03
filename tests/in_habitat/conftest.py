"""These tests need habitat-lab, whose NumPy is too old for the main environment. `make test` gives it another."""

import importlib
import importlib.util
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _stand_in():
    if importlib.util.find_spec("habitat") is None:
        pytest.skip("needs habitat-lab: `make test-habitat`")
    sys.path.insert(0, str(Path(__file__).parent))
    importlib.import_module("stand_in")
