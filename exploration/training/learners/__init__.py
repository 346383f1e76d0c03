"""One learner for each trainable part: what it stores, and how it is updated."""
