# Robots that share a map and one policy, which ranks viewpoints by what its teammates are doing too.
_BASE_: ans_depth.yaml
ENV:
  NUM_ENVS: 16
  NUM_AGENTS: 3
LOCAL:
  POLICY: follower
TRAIN:
  TOTAL_STEPS: 360000
  EPISODE_STEPS: 500
