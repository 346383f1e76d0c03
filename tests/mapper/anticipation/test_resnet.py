"""The ResNet-18 encoder takes pretrained weights, and computes with them what ImageNet's models do."""

import cv2
import pytest
import torch
from matplotlib import cbook
from safetensors.torch import save_file

from exploration.builders.agents import build_agent
from exploration.config import load_config
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.run import train
from mapper.anticipation.pretrained import read_weights
from mapper.anticipation.resnet import ResNet18
from mapper.errors import InputError
from tests.support.worlds import TINY

MILITARY_UNIFORM = 652  # its number among ImageNet's classes


@pytest.mark.parametrize(("file", "save"), [("a.safetensors", save_file), ("a.pth", torch.save)])
def test_a_new_run_takes_the_encoders_weights_from_a_file(tmp_path, file, save):
    path = tmp_path / file
    weights = ResNet18().state_dict()
    save(weights, path)
    overrides = [*TINY, "MAPPER.IMAGE_ENCODER=resnet18", "TRAIN.TOTAL_STEPS=0", "MAPPER.IMAGE_WEIGHTS", path]
    train(load_config("occant_rgb", overrides), tmp_path / "run")
    stored = load_checkpoint(tmp_path / "run").weights["mapper"]
    assert torch.equal(stored["image.encoder.layer2.1.conv2.weight"], weights["layer2.1.conv2.weight"])

    save({"conv1.weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not the weights of a ResNet-18"):
        ResNet18().load_pretrained(str(path))
    path.write_bytes(b"nonsense")
    with pytest.raises(InputError, match="damaged"):
        ResNet18().load_pretrained(str(path))


def test_training_changes_all_but_a_frozen_resnet(tmp_path):
    config = load_config("mapper_occant_rgb_resnet", [*TINY, "TRAIN.TOTAL_STEPS=20", "MAPPER.IMAGE_WEIGHTS="])
    train(config, tmp_path)
    trained = load_checkpoint(tmp_path).weights["mapper"]
    for name, weights in build_agent(config).networks["mapper"].state_dict().items():
        assert torch.equal(weights, trained[name]) == name.startswith("image.frozen."), name


def test_the_weights_have_the_names_that_checkpoints_store():
    blocks = [f"layer{stage}.{block}" for stage in (1, 2) for block in (0, 1)]
    convolutions = ["conv1", "layer2.0.downsample.0", *(f"{block}.conv{n}" for block in blocks for n in (1, 2))]
    norms = ["bn1", "layer2.0.downsample.1", *(f"{block}.bn{n}" for block in blocks for n in (1, 2))]
    norm_tensors = ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    expected = {f"{convolution}.weight" for convolution in convolutions}
    expected |= {f"{norm}.{tensor}" for norm in norms for tensor in norm_tensors}
    assert set(ResNet18(stages=2).state_dict()) == expected


def test_an_image_gives_the_same_features_in_any_batch_during_training():
    torch.manual_seed(0)
    network = ResNet18(stages=2).train()
    images = torch.randn(3, 3, 32, 32)
    torch.testing.assert_close(network(images)[:1], network(images[:1]))


def test_with_imagenet_weights_the_resnet_recognises_a_uniform():
    try:
        weights = read_weights("timm/resnet18.a1_in1k")
    except InputError as error:
        pytest.skip(str(error))
    network = ResNet18()
    network.load_pretrained("timm/resnet18.a1_in1k")
    photo = cv2.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))[..., ::-1]
    photo = cv2.resize(photo, (224, 224), interpolation=cv2.INTER_AREA)
    image = torch.tensor((photo / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(2, 0, 1).float()
    logits = weights["fc.weight"] @ network(image[None]).mean(dim=(0, 2, 3)) + weights["fc.bias"]
    assert MILITARY_UNIFORM in logits.topk(3).indices
