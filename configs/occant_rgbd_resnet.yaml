# Networks on the papers' scale: a ResNet-18 from ImageNet, and a U-Net at full resolution. Needs the `pretrained` extra.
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
