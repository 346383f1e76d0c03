# A hierarchical agent after Occupancy Anticipation (Ramakrishnan et al., 2020). Its map also holds predictions for
# unseen cells, which a U-Net makes from all that has been mapped nearby.
_BASE_: ans_depth.yaml
ENV:
  SCENES: [generated:train_varied]
MAPPER:
  ANTICIPATOR: completion
  ANTICIPATE_EVERY: 20
  PATCH: 8
  LEVELS: 3
  REPLAY_SIZE: 3000
  REPLAY_EVERY: 50
  BATCH_SIZE: 8
  BATCHES: 24
  ADAM:
    LR: 0.003
    MUON: 3
    WEIGHT_DECAY: 0.1
    EPS: 1.0e-8
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 2400000
