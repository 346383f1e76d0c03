# A team of robots that share one map and one global policy. The policy ranks viewpoints, and also takes the teammates'
# poses and goals into account.
_BASE_: ans_depth.yaml
ENV:
  NUM_ENVS: 16
  NUM_AGENTS: 3
LOCAL:
  POLICY: follower
TRAIN:
  TOTAL_STEPS: 360000
  EPISODE_STEPS: 500
