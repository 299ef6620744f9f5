# Camera coverage in one interval of relative bearing.
float64 start_deg  # start of the interval, clockwise from own ship's bow, 0 to 360
float64 end_deg    # end of the interval, clockwise from own ship's bow, 0 to 360
string sight       # coverage level: clear, degraded or blind
string cause       # ok, no_camera, or the camera's cause code on /diagnostics
string camera      # name of the camera that covers the sector; empty if there is none
float64 range_m    # maximum detection range for a 5 m boat; 0 if sight is blind
