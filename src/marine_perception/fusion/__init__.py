"""The Fusion facade, collision risk, navigational state, coverage, obstacles and diagnostics."""
