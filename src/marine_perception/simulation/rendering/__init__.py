"""A procedural renderer that produces an image and its exact labels from a scenario and a camera."""
