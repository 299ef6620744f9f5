"""Live sources: UDP, TCP and serial."""
