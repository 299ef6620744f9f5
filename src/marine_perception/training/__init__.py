"""Augmentation, labeling and the training loop."""
