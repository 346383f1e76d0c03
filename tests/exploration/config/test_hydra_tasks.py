"""habitat-lab's task configs, as far as they can be tried without it. tests/in_habitat has the rest."""

import sys
from unittest import mock

import pytest

from exploration.config import load_config
from mapper.errors import InputError


def test_without_habitat_lab_a_task_config_says_what_to_install():
    with mock.patch.dict(sys.modules, habitat=None), pytest.raises(InputError, match="pip install"):
        load_config("benchmark/nav/objectnav/objectnav_hm3d.yaml")


def test_a_task_config_may_not_make_hydra_import_a_package(tmp_path):
    path = tmp_path / "task.yaml"
    path.write_text("defaults: [_self_]\nhydra: {searchpath: ['pkg://my_configs']}\n")
    with pytest.raises(InputError, match="section `hydra`"):
        load_config(path)
