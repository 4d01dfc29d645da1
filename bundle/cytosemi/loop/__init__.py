"""From what a person did with the results of screening to a training set."""
