# A global policy that picks headings, trained alone in the sketch.
_BASE_: frontier.yaml
ENV:
  SCENES: ["generated:train_varied"]
  NUM_ENVS: 256
GLOBAL:
  POLICY: steering
  HIDDEN: 128
  REWARD_SCALE: 0.1
  PERIOD: 1
  ADAM:
    LR: 0.002
    SCHEDULE: linear
  PPO:
    GAMMA: 0.975
    GAE_LAMBDA: 0.7
    EPOCHS: 1
    MINIBATCHES: 8
    ENTROPY_WEIGHT: 0.01
TRAIN:
  SKETCH: true
  TOTAL_STEPS: 8000000
  ROUND_STEPS: 64
  EPISODE_STEPS: 1000
  EPISODES_PER_SCENE: 32
  LOG_PERIOD: 10
  CHECKPOINT_PERIOD: 100
EVAL:
  SAMPLE_ACTIONS: false
