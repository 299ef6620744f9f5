"""Navigation reports, NMEA 0183 and AIS decoding, and own-ship state estimation."""
