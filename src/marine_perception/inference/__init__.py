"""Model directories, preprocessing, and the backends that run the networks."""
