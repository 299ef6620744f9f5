"""Camera model, rotations, map projection, sea surface, CPA and boxes."""
