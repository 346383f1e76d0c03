"""The rows of the papers' table differ in their mappers alone, and the learned ones come with trained weights."""

import pytest

from exploration.builders.stored import find_agent
from exploration.config import config_differences, config_from_text, load_config
from tests.support.worlds import build, run

LEARNED_ROWS = ["mapper_ans_rgb", "mapper_occant_rgb", "mapper_occant_depth", "mapper_occant_rgbd"]


@pytest.mark.parametrize("row", [*LEARNED_ROWS, "mapper_occant_gt"])
def test_a_row_differs_from_the_baseline_in_its_mapper_alone(row):
    baseline = find_agent("mapper_ans_depth").config
    config = find_agent(row).config
    differences = config_differences(baseline, config)
    assert "MAPPER.ANTICIPATOR" in differences
    assert {key.partition(".")[0] for key in differences if key != "TEAM.ENCODER"} <= {"MAPPER", "TRAIN"}
    assert baseline.ENV.SCENES == ["generated:test"]
    assert not config.MAPPER.ALWAYS_USE_DEPTH


@pytest.mark.parametrize("row", LEARNED_ROWS)
def test_the_shipped_weights_are_of_their_config_and_map_a_room_better_than_untrained_ones(row):
    shipped = find_agent(row)
    assert not config_differences(load_config(row), config_from_text(shipped.checkpoint.config_text, row))
    assert shipped.checkpoint.path.stat().st_size < 3e6

    def first_steps(change_agent):
        return run(build(5, 4), (2.5, 2, 0.3), 5, ["THREADS", 1], row, change_agent=change_agent)

    untrained = first_steps(None)
    trained = first_steps(lambda _: shipped.build())
    assert trained["map_accuracy_m2"] > untrained["map_accuracy_m2"] + 1
    assert trained["map_accuracy_m2"] > trained["map_error_m2"]
    assert trained["iou_occupied"] > untrained["iou_occupied"]
