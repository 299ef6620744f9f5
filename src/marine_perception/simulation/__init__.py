"""Simulated encounters with ground truth."""
