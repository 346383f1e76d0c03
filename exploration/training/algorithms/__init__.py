"""The learning algorithms: PPO and its extra loss terms, the optimisers, and the storage of experience."""
