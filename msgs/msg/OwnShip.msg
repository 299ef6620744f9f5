# The estimated state of own ship. An unknown value is NaN.
float64 latitude_deg   # position of the body frame's origin, WGS 84; positive north
float64 longitude_deg  # positive east
float64 heading_deg    # heading, clockwise from true north
float64 speed_mps      # speed over ground
float64 course_deg     # course over ground, clockwise from true north
