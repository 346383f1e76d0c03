"""The rows of the papers' table are evaluated under the same conditions, with the same policies."""

from dataclasses import replace

import pytest

from exploration.builders.stored import find_agent
from exploration.config import config_differences, dump_config, load_config


@pytest.mark.parametrize("row", ["ans_rgb", "occant_rgb", "occant_depth", "occant_rgbd", "occant_gt"])
def test_a_trained_row_differs_from_the_baseline_in_its_mapper_alone(tmp_path, row):
    any_checkpoint = find_agent("ans_depth").checkpoint
    replace(any_checkpoint, path=tmp_path / "row.pt", config_text=dump_config(load_config(f"mapper_{row}"))).save()
    baseline = find_agent("mapper_ans_depth").config
    differences = config_differences(baseline, find_agent(str(tmp_path / "row.pt")).config)
    assert "MAPPER.ANTICIPATOR" in differences
    assert {key.partition(".")[0] for key in differences if key != "TEAM.ENCODER"} <= {"MAPPER", "TRAIN"}
    assert baseline.ENV.SCENES == ["generated:test"]
