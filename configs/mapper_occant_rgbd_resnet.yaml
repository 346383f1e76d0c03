# `mapper_occant_rgbd` on the features of a ResNet-18 that was pretrained on ImageNet. Training it needs the package's
# `pretrained` extra.
_BASE_: mapper_occant_rgbd.yaml
MAPPER:
  IMAGE_ENCODER: frozen_resnet18
  IMAGE_WEIGHTS: timm/resnet18.a1_in1k
