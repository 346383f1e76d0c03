"""How a process learns its place in a job from the variables of torchrun and srun."""

import os

import pytest

from exploration.distributed.placement import Placement, find_placement
from mapper.errors import InputError


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_JOB_ID": 5, "SLURM_NTASKS": 4}, None),  # a batch script, without srun
        ({"RANK": 0, "WORLD_SIZE": 1}, Placement()),
        (
            {
                "SLURM_STEP_NUM_TASKS": 4,
                "SLURM_PROCID": 3,
                "SLURM_LOCALID": 1,
                "SLURM_JOB_ID": 5,
                "SLURM_STEP_ID": 2,
                "SLURM_JOB_NODELIST": "a,b",
            },
            Placement(rank=3, size=4, local_rank=1, address="a", port=10_322),
        ),
        (
            {
                "SLURM_STEP_NUM_TASKS": 2,
                "RANK": 5,
                "LOCAL_RANK": 1,
                "WORLD_SIZE": 8,
                "MASTER_ADDR": "a",
                "MASTER_PORT": 9,
            },
            Placement(rank=5, size=8, local_rank=1, address="a", port=9),
        ),
    ],
)
def test_torchruns_variables_come_before_sruns(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
    assert find_placement() == expected


def test_half_a_set_of_variables_is_refused_by_the_missing_name(monkeypatch):
    monkeypatch.setattr(os, "environ", {"RANK": "1", "WORLD_SIZE": "2"})
    with pytest.raises(InputError, match="does not set MASTER_ADDR"):
        find_placement()
