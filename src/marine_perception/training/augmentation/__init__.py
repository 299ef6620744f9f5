"""Geometric, copy-paste and photometric augmentation of training samples."""
