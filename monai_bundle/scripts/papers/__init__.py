"""The papers' own task: naming the class of a whole picture. Such a model never runs in the node."""
