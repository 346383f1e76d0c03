# The `occant_rgbd` agent with networks as large as in the papers: a ResNet-18 that was pretrained on ImageNet, and a
# U-Net at the map's full resolution. It needs the package's `pretrained` extra.
_BASE_: occant_rgbd.yaml
MAPPER:
  IMAGE_ENCODER: resnet18
  IMAGE_WEIGHTS: timm/resnet18.a1_in1k
  WIDTH: 16
  PATCH: 1
  LEVELS: 4
  ADAM:
    LR: 1.0e-4
GLOBAL:
  VIEW_CELLS: 240
LOCAL:
  IMAGE_SIZE: 128
  HIDDEN: 256
