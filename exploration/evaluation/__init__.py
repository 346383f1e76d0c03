"""Running an agent on a set of episodes, writing down what happened, and comparing the results."""
