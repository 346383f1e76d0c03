"""PPO, its loss terms, the optimisers and the rollout storage."""
