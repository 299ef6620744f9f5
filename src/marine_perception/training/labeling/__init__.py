"""Pseudo-labeling: boxes from DETR, polygons from SAM 2.1 and scene masks from DINOv2."""
