"""Per-frame perception: visibility, dehazing, detection, image tracking, the ego mask, wakes and segmentation."""
