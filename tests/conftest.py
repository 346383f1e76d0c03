import gc

import pytest
import torch
from hypothesis import settings

from exploration.config import load_config
from exploration.runtime.machine import limit_threads
from exploration.training.run import train
from tests.support.worlds import TINY

# With torch and numba loaded, a full collection is slow.
gc.set_threshold(50_000)

# No deadline, because a first call compiles.
settings.register_profile("seeded", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _one_thread():
    limit_threads(1)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished `occant_depth` run. Tests must not change it."""
    folder = tmp_path_factory.mktemp("tiny") / "run"
    train(load_config("occant_depth", TINY), folder)
    return folder
