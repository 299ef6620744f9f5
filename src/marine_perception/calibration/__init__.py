"""Calibration of a camera's mount angles and time offset from the horizon and from ships with AIS positions."""
