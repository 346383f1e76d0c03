"""The rows of the papers' table are evaluated under the same conditions, with the same policies."""

import pytest

from exploration.builders.stored import find_agent
from exploration.config import config_differences


@pytest.mark.parametrize("row", ["ans_rgb", "occant_rgb", "occant_depth", "occant_rgbd", "occant_gt"])
def test_a_row_differs_from_the_baseline_in_its_mapper_alone(row):
    baseline = find_agent("mapper_ans_depth").config
    differences = config_differences(baseline, find_agent(f"mapper_{row}").config)
    assert "MAPPER.ANTICIPATOR" in differences
    assert {key.partition(".")[0] for key in differences} <= {"MAPPER", "TRAIN"}
    assert baseline.ENV.SCENES == ["generated:test"]
