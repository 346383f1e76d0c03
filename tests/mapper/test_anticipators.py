import json
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from matplotlib import cbook
from safetensors.torch import save_file

from exploration.builders.agents import build_agent
from exploration.cli import main
from exploration.config import load_config
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.run import open_run, train
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.pretrained import read_weights
from mapper.anticipation.resnet import ResNet18
from mapper.anticipation.variants import DilatingAnticipator
from mapper.errors import InputError
from tests.support.worlds import TINY, build, run

RESNET = ["MAPPER.IMAGE_ENCODER", "resnet18", "TRAIN.TOTAL_STEPS", 0, "MAPPER.IMAGE_WEIGHTS"]


@pytest.mark.parametrize(
    "name", ["ans_depth", "ans_rgb", "occant_rgb", "occant_rgbd", "occant_gt", "occant_rgbd_resnet"]
)
def test_each_config_trains_all_of_its_mappers_weights_and_is_evaluated(tmp_path, name):
    config = load_config(
        name, [*TINY, "TRAIN.TOTAL_STEPS", 40, "MAPPER.IMAGE_WEIGHTS", "", "GLOBAL.VIEW_CELLS", 16, "MAPPER.WIDTH", 8]
    )
    train(config, tmp_path / "run")
    before, after = build_agent(config).networks.get("mapper"), load_checkpoint(tmp_path / "run").weights.get("mapper")
    assert (before is None) == (name in ("ans_depth", "occant_gt"))
    assert not [
        key for key, weights in (before.named_parameters() if before else ()) if torch.equal(weights, after[key])
    ]
    assert (
        main(["eval", str(tmp_path / "run"), "--out", str(tmp_path), "--steps", "3", "--scenes", "generated:val:1"])
        == 0
    )


class NoDepth:
    def __init__(self, envs):
        self.send = envs.send
        self.reset, self.receive = (lambda call=call: self.blind(call()) for call in (envs.reset, envs.receive))

    def blind(self, step):
        now, final = ({**seen, "depth": 0 * seen["depth"]} for seen in (step.observation, step.final_observation))
        return replace(step, observation=now, final_observation=final)


@pytest.mark.parametrize(("name", "reads_depth"), [("ans_rgb", False), ("occant_rgb", False), ("occant_rgbd", True)])
def test_an_rgb_agent_makes_the_same_map_without_depth(name, reads_depth):
    plain, blind = (
        run(build(5, 5), (2, 2, 0), 20, ["MAPPER.THRESHOLD", 0.5], name, change_envs=change)
        for change in (None, NoDepth)
    )
    assert (plain["map"].cells > 0).sum() > 1000
    assert np.array_equal(plain["map"].cells, blind["map"].cells) != reads_depth


def test_the_oracle_maps_the_room_behind_a_wall_without_error():
    scene = build(7, 5, [(0.5, 0.5, 3, 4.5), (3.2, 0.5, 6.5, 4.5), (3, 4, 3.2, 4.5)])
    oracle, plain = (run(scene, (2.3, 2.2, 0.05), 1, ["MAPPER.ANTICIPATOR", name]) for name in ("oracle", "none"))
    assert oracle["map_accuracy_m2"] > 3.25**2 * 0.95 > 5 * plain["map_accuracy_m2"]
    assert oracle["map_error_m2"] < 0.02 * oracle["map_accuracy_m2"]


def test_dilation_spreads_each_class_into_the_unknown_only():
    occupied, explored = [0, 0, 0, 0, 0, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0, 0, 0]
    logits = DilatingAnticipator(2)({"projection": torch.tensor([[[occupied], [explored]]])}).anticipated
    assert (logits[0, :, 0] > 0).int().tolist() == [[0, 0, 0, 0, 0, 1, 1, 1, 0], [0, 1, 1, 1, 1, 1, 1, 1, 0]]


def test_labels_are_the_layout_within_the_stated_distance_of_what_is_visible(tmp_path, monkeypatch):
    def first_frames(labels):
        frames = []
        monkeypatch.setattr(ReplayBuffer, "add", lambda _, added: frames.append(added))
        with open_run(
            load_config("mapper_only", [*TINY, "MAPPER.LABELS", labels, "MAPPER.GROW_M", 0.5]), tmp_path / labels
        ) as trainer:
            trainer.collector.collect()
        return frames[0]

    full = first_frames("full")
    away_m = 0.05 * np.stack(
        [cv2.distanceTransform(1 - seen, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for seen in full["projection"][:, 1]]
    )
    for labels, reach_m in [("visible", 0), ("grown", 0.5)]:
        assert (first_frames(labels)["label"] == full["label"] * (away_m <= reach_m + 1e-4)).all()
        assert full["label"][away_m > reach_m].any()


def test_the_left_of_the_image_reaches_the_left_of_the_map():
    torch.manual_seed(0)
    network, images = ImageToMap("small", 8, 65, 4, 1.0), torch.zeros(2, 128, 128, 3, dtype=torch.uint8)
    images[1, :, 20:40] = 255
    changed = network(images).diff(dim=0).abs().sum(dim=(0, 1)) > 1e-5
    assert changed[:, :8].sum() > 20
    assert not changed[:, 8:].any()


def test_the_rgb_network_learns_the_visible_map_within_seconds(tmp_path):
    small = [
        "MAPPER.ANTICIPATOR",
        "rgb_visible",
        "MAPPER.WIDTH",
        8,
        "MAPPER.PERIOD",
        1,
        "MAPPER.BATCH_SIZE",
        8,
        "MAPPER.BATCHES",
        30,
        "MAPPER.ADAM.LR",
        3e-3,
    ]
    train(
        load_config("mapper_only", [*small, "TRAIN.TOTAL_STEPS", 3200, "TRAIN.LOG_PERIOD", 2, "THREADS", 1]), tmp_path
    )
    first, *_, last = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert last["mapper/visible_loss"] < 0.7 * first["mapper/visible_loss"]
    assert last["mapper/iou_free"] > 0.6 * last["mapper/projection_iou_free"]


@pytest.mark.parametrize(("file", "save"), [("a.safetensors", save_file), ("a.pth", torch.save)])
def test_a_new_run_takes_the_encoders_weights_from_a_file(tmp_path, monkeypatch, file, save):
    monkeypatch.setitem(sys.modules, "torchvision", None)  # importing it would fail
    weights = ResNet18().state_dict()
    save(weights, tmp_path / file)
    train(load_config("occant_rgb", [*TINY, *RESNET, tmp_path / file]), tmp_path / "run")
    stored = load_checkpoint(tmp_path / "run").weights["mapper"]
    assert torch.equal(stored["image.encoder.layer2.1.conv2.weight"], weights["layer2.1.conv2.weight"])
    save({"conv1.weight": torch.zeros(1)}, tmp_path / file)
    with pytest.raises(InputError, match="not the weights of a ResNet-18"):
        ResNet18().load_pretrained(str(tmp_path / file))
    (tmp_path / file).write_bytes(b"nonsense")
    with pytest.raises(InputError, match="damaged"):
        ResNet18().load_pretrained(str(tmp_path / file))


def test_with_imagenet_weights_the_resnet_recognises_a_uniform():
    try:
        weights = read_weights("timm/resnet18.a1_in1k")
    except InputError as error:
        pytest.skip(str(error))
    network = ResNet18()
    network.load_pretrained("timm/resnet18.a1_in1k")
    photo = cv2.resize(
        cv2.imread(cbook.get_sample_data("grace_hopper.jpg", False))[..., ::-1],
        (224, 224),
        interpolation=cv2.INTER_AREA,
    )
    image = torch.tensor((photo / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(2, 0, 1).float()
    logits = weights["fc.weight"] @ network(image[None]).mean(dim=(0, 2, 3)) + weights["fc.bias"]
    assert 652 in logits.topk(3).indices  # ImageNet's "military uniform"
