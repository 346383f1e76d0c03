# `mapper_occant_rgbd` with the first stages of a ResNet-18 that was pretrained on ImageNet, as the papers have it. It
# needs the package's `pretrained` extra.
_BASE_: mapper_occant_rgbd.yaml
MAPPER:
  IMAGE_ENCODER: resnet18
  IMAGE_WEIGHTS: timm/resnet18.a1_in1k
  # Steps as large as the other rows' would undo the pretraining.
  ADAM:
    LR: 0.0005
