"""Which checkpoints a run keeps."""

import pytest

from exploration.config import load_config
from exploration.runtime.checkpoints import BEST, Checkpoint, load_checkpoint
from exploration.training.checkpointing.manager import CheckpointManager, recent_mean
from exploration.training.run import train
from mapper.errors import InputError
from tests.support.worlds import TINY, logged


def flat(*overrides):
    return load_config("explore_flat", [*TINY, *overrides])


@pytest.mark.parametrize(("num_older", "steps"), [(0, []), (1, [60, 80])])
def test_a_set_number_of_older_checkpoints_is_kept(tmp_path, num_older, steps):
    train(flat("TRAIN.CHECKPOINT_PERIOD", 1, "TRAIN.KEEP_CHECKPOINTS", num_older), tmp_path)
    assert [load_checkpoint(path).training["steps"] for path in sorted(tmp_path.glob("checkpoints/step-*"))] == steps


def test_the_best_checkpoint_outlasts_worse_ones_and_a_restart(tmp_path):
    for steps, score in enumerate([None, -2.0, 3.0, 1.0, None]):
        CheckpointManager(tmp_path, 0).save(Checkpoint(tmp_path, "", {}, {"steps": steps, "score": score}))
    assert [load_checkpoint(path).training["steps"] for path in (tmp_path / BEST, tmp_path)] == [2, 4]


def test_a_score_is_the_chosen_metric_over_the_last_hundred_episodes_or_more(tmp_path):
    entries = [
        {"episodes": 500, "episode/spl": 0},
        {"episodes": 90, "episode/spl": 1},
        {},
        {"episodes": 30, "episode/spl": 0.2},
    ]
    assert recent_mean(entries, "spl") == pytest.approx(0.8)
    train(flat("TRAIN.BEST_METRIC", "coverage", "TRAIN.TOTAL_STEPS", 40), tmp_path)
    assert load_checkpoint(tmp_path / BEST).training["score"] == pytest.approx(logged(tmp_path)[-1]["episode/coverage"])
    with pytest.raises(InputError, match="BEST_METRIC spl"):
        train(flat("TRAIN.BEST_METRIC", "spl"), tmp_path / "other")
