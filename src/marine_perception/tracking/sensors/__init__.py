"""Track updates from each type of sensor: camera, AIS and radar."""
