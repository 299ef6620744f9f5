"""The overlay, the annotated video and the HTML report."""
