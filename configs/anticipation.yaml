# Trains the `mapped` anticipator alone, on frames that `frontier` gathers.
_BASE_: frontier.yaml
ENV:
  SCENES: ["generated:train_varied"]
MAPPER:
  ANTICIPATOR: mapped
  ANTICIPATE_EVERY: 100  # for the log, as the replay needs no guesses; evaluate with 4
  REPLAY_EVERY: 5
  BATCHES: 96
  ADAM:
    LR: 0.003
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 1000000
  EPISODE_STEPS: 400
  EPISODES_PER_SCENE: 2
