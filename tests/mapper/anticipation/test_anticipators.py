"""Each anticipator reads what it should, predicts in the right place, and learns."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from exploration.builders.agents import build_agent
from exploration.cli import main
from exploration.config import load_config
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.run import open_run, train
from mapper.anticipation import anticipation_loss
from mapper.anticipation.encoders import EdgeFeatures, small_encoder
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.unet import UNet
from mapper.anticipation.variants import DilatingAnticipator
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from tests.support.worlds import TINY, build, run


@pytest.mark.parametrize(
    "name", ["ans_depth", "ans_rgb", "occant_rgb", "occant_rgbd", "occant_gt", "occant_rgbd_resnet"]
)
def test_each_config_trains_all_of_its_mappers_weights_and_is_evaluated(tmp_path, name):
    overrides = [*TINY, "TRAIN.TOTAL_STEPS=40", "MAPPER.IMAGE_WEIGHTS=", "GLOBAL.VIEW_CELLS=16", "MAPPER.WIDTH=8"]
    config = load_config(name, overrides)
    run_folder = tmp_path / "run"
    train(config, run_folder)

    untrained = build_agent(config).networks.get("mapper")
    assert (untrained is None) == (name in ("ans_depth", "occant_gt"))
    if untrained is not None:
        trained = load_checkpoint(run_folder).weights["mapper"]
        unchanged = [key for key, weights in untrained.named_parameters() if torch.equal(weights, trained[key])]
        assert not unchanged
    assert main(["eval", str(run_folder), "--out", str(tmp_path), "--steps", "3", "--scenes", "generated:val:1"]) == 0


class NoDepth:
    """Wraps environments, and sets all of their depth images to zero."""

    def __init__(self, envs):
        self._envs = envs
        self.send = envs.send

    def reset(self):
        return self._without_depth(self._envs.reset())

    def receive(self):
        return self._without_depth(self._envs.receive())

    def _without_depth(self, step):
        def blanked(observation):
            return {**observation, "depth": np.zeros_like(observation["depth"])}

        return replace(step, observation=blanked(step.observation), final_observation=blanked(step.final_observation))


@pytest.mark.parametrize(("name", "reads_depth"), [("ans_rgb", False), ("occant_rgb", False), ("occant_rgbd", True)])
def test_an_rgb_agent_makes_the_same_map_without_depth(name, reads_depth):
    def map_cells(change_envs):
        return run(build(5, 5), (2, 2, 0), 20, ["MAPPER.THRESHOLD", 0.5], name, change_envs=change_envs)["map"].cells

    with_depth = map_cells(None)
    assert (with_depth > 0).sum() > 1000
    assert np.array_equal(with_depth, map_cells(NoDepth)) != reads_depth


def test_the_oracle_maps_the_room_behind_a_wall_without_error():
    scene = build(7, 5, [(0.5, 0.5, 3, 4.5), (3.2, 0.5, 6.5, 4.5), (3, 4, 3.2, 4.5)])
    oracle, plain = (run(scene, (2.3, 2.2, 0.05), 1, ["MAPPER.ANTICIPATOR", name]) for name in ("oracle", "none"))
    assert oracle["map_accuracy_m2"] > 3.25**2 * 0.95 > 5 * plain["map_accuracy_m2"]
    assert oracle["map_error_m2"] < 0.02 * oracle["map_accuracy_m2"]


def test_dilation_spreads_each_class_into_the_unknown_only():
    occupied = [0, 0, 0, 0, 0, 1, 0, 0, 0]
    explored = [0, 0, 0, 1, 1, 1, 0, 0, 0]
    logits = DilatingAnticipator(2)({"projection": torch.tensor([[[occupied], [explored]]])}).anticipated
    assert (logits[0, :, 0] > 0).int().tolist() == [[0, 0, 0, 0, 0, 1, 1, 1, 0], [0, 1, 1, 1, 1, 1, 1, 1, 0]]


def test_labels_are_the_layout_within_the_stated_distance_of_what_is_visible(tmp_path, monkeypatch):
    def first_frames(labels):
        frames = []
        monkeypatch.setattr(ReplayBuffer, "add", lambda _, added: frames.append(added))
        config = load_config("mapper_only", [*TINY, "MAPPER.LABELS", labels, "MAPPER.GROW_M", 0.5])
        with open_run(config, tmp_path / labels) as trainer:
            trainer.collector.collect()
        return frames[0]

    full = first_frames("full")
    away_m = 0.05 * np.stack(
        [cv2.distanceTransform(1 - seen, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for seen in full["projection"][:, 1]]
    )
    for labels, reach_m in [("visible", 0), ("grown", 0.5)]:
        assert (first_frames(labels)["label"] == np.where(away_m <= reach_m + 1e-4, full["label"], UNKNOWN)).all()
        assert full["label"][away_m > reach_m].any()


def frames_of_a_round(config, folder, monkeypatch):
    """Return the examples that the first round of a training adds to its replay buffer, as an array for each name."""
    added = []
    monkeypatch.setattr(ReplayBuffer, "add", lambda _, examples: added.append(examples))
    with open_run(config, folder) as trainer:
        trainer.collector.collect()
    return {name: np.concatenate([examples[name] for examples in added]) for name in added[0]}


def test_walls_grow_only_into_the_unseen_cells_within_the_stated_distance(tmp_path, monkeypatch):
    config = load_config("mapper_ans_rgb", [*TINY, "MAPPER.WALL_GROWTH_M", 0.15])
    frames = frames_of_a_round(config, tmp_path, monkeypatch)
    for (occupied, explored), label in zip(frames["projection"], frames["visible_label"]):
        away_m = 0.05 * cv2.distanceTransform(1 - occupied, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        assert np.array_equal(label == FREE, explored > occupied)
        assert np.array_equal(label == OCCUPIED, (away_m <= 0.15 + 1e-4) & (label != FREE))
    assert (frames["visible_label"] == OCCUPIED).sum() > frames["projection"][:, 0].sum() > 0


def test_collecting_by_depth_gives_the_same_frames_whatever_the_anticipator(tmp_path, monkeypatch):
    def labels(row, *overrides):
        config = load_config(row, [*TINY, "TRAIN.ROUND_STEPS", 12, "MAPPER.THRESHOLD", 0.35, *overrides])
        return frames_of_a_round(config, tmp_path / f"{row}{len(overrides)}", monkeypatch)["label"]

    by_depth = labels("mapper_occant_depth")
    assert np.array_equal(labels("mapper_occant_rgb"), by_depth)
    assert not np.array_equal(labels("mapper_occant_rgb", "MAPPER.COLLECT_BY_DEPTH", False), by_depth)


def test_stored_features_of_a_frozen_resnet_give_the_same_map_as_their_images(tmp_path, monkeypatch):
    config = load_config("mapper_occant_rgb_resnet", [*TINY, "MAPPER.IMAGE_WEIGHTS="])
    stored = frames_of_a_round(config, tmp_path / "resnet", monkeypatch)
    images = frames_of_a_round(load_config("mapper_occant_rgb", TINY), tmp_path / "edges", monkeypatch)["rgb"]
    network = build_agent(config).networks["mapper"]
    from_features = network({"prepared_image": torch.from_numpy(stored["prepared_image"])}).visible
    from_images = network({"rgb": torch.from_numpy(images)}).visible
    assert "rgb" not in stored
    assert (from_features - from_images).abs().max() < 0.01 * (from_images[0] - from_images[1]).abs().max()


def test_an_edge_shows_in_its_own_block_and_its_strength_saturates():
    images = torch.zeros(3, 3, 16, 16)
    images[1, :, 9:] = 1
    images[2, :, 9:] = 4
    features = EdgeFeatures()(images)[:, 3:]
    faint, vivid = (features[1:] - features[0]).sum(dim=(1, 3))
    assert faint.nonzero().tolist() == [[9 // 4]]
    assert faint.sum() < vivid.sum() < 1.2 * faint.sum()


def test_the_left_of_the_image_reaches_the_left_of_the_map():
    torch.manual_seed(0)
    network = ImageToMap(small_encoder(8), width=8, cells=65, patch=4, half_width_slope=1.0)
    images = torch.zeros(2, 128, 128, 3, dtype=torch.uint8)
    images[1, :, 20:40] = 255
    changed = network(images).diff(dim=0).abs().sum(dim=(0, 1)) > 1e-5
    assert changed[:, :8].sum() > 20
    assert not changed[:, 8:].any()


def test_the_rgb_network_learns_the_visible_map_within_seconds(tmp_path):
    network = ["MAPPER.ANTICIPATOR=rgb_visible", "MAPPER.WIDTH=8", "MAPPER.ADAM.LR=3e-3"]
    updates = ["MAPPER.PERIOD=1", "MAPPER.BATCH_SIZE=8", "MAPPER.BATCHES=30"]
    run_length = ["TRAIN.TOTAL_STEPS=3200", "TRAIN.LOG_PERIOD=2", "THREADS=1"]
    train(load_config("mapper_only", [*network, *updates, *run_length]), tmp_path)
    first, *_, last = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert last["mapper/visible_loss"] < 0.7 * first["mapper/visible_loss"]
    assert last["mapper/iou_free"] > 0.6 * last["mapper/projection_iou_free"]


@pytest.mark.parametrize("cells", [17, 64, 65, 101])
@pytest.mark.parametrize(("patch", "levels"), [(4, 2), (1, 4), (3, 1)])
def test_the_unet_keeps_the_size_of_its_input(cells, patch, levels):
    assert UNet(4, patch, levels)(torch.zeros(3, 2, cells, cells)).shape == (3, 2, cells, cells)


def test_the_anticipation_loss_judges_occupancy_only_where_the_layout_is_known():
    layout = torch.tensor([[[UNKNOWN, FREE, OCCUPIED]]])
    # At even odds each judged term is ln 2: explored weighs 1 + 1 + 3, and occupied 0 + 1 + 3.
    assert anticipation_loss(torch.zeros(1, 2, 1, 3), layout, 3).item() == pytest.approx(9 / 3 * np.log(2))
    assert anticipation_loss(torch.tensor([[[[20.0, -20, 20]], [[-20, 20, 20]]]]), layout) < 1e-6
