"""Read-only checks of a machine and of a bag, with suggested fixes."""
