# One measurement from own ship's NMEA instruments. Only the fields listed under its kind are valid.
# An unknown value is NaN.
std_msgs/Header header  # stamp: the time of the measurement
string kind             # Fix, Attitude, Heading, GroundVelocity, TurnRate or Unavailable

# Fix
float64 latitude_deg   # position of the GNSS antenna, WGS 84; positive north
float64 longitude_deg  # positive east
float64 altitude_m     # altitude of the antenna; optional
float64 sigma_m        # standard deviation of the position per horizontal axis; optional

# Attitude: the body frame in east-north-up, following REP 103
float64 roll_rad   # positive: starboard side down
float64 pitch_rad  # positive: bow down
float64 yaw_rad    # counterclockwise from east

# Heading
float64 heading_deg  # clockwise from true north

# GroundVelocity
float64 speed_mps   # speed over ground
float64 course_deg  # course over ground, clockwise from true north; optional

# TurnRate
float64 turn_rate_deg_s  # rate of turn, positive to starboard

# Unavailable: the instrument works but has no valid value
string quantity  # the missing quantity: fix or attitude
string reason    # human-readable cause
