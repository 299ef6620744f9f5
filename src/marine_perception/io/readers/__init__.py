"""Readers of bags, video, images and logs."""
