"""Running episodes, scoring them, and writing down what happened."""
