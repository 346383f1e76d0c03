"""A learner for each trainable part of the agent: what it stores of the rollouts, and how it is updated."""
