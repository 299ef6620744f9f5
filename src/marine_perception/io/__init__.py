"""Readers, live streams and writers."""
