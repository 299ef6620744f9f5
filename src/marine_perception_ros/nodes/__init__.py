"""One module for each node type."""
