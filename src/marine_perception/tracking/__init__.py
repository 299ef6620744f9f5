"""The IMM filter, the track table, association and track management."""
