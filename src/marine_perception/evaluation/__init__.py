"""Accuracy metrics of a model or a run on a data set."""
