"""Labeled data sets and their file formats."""
