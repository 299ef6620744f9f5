# One radar measurement of a target, relative to own ship. An unknown float is NaN.
# Contacts with no number and equal stamps are processed as one complete scan.
std_msgs/Header header  # stamp: the time of the measurement
float64 range_m         # distance from own ship; required
float64 bearing_deg     # clockwise from true north, or from the bow if relative is set; required
bool relative           # bearing_deg is a relative bearing
int32 number -1         # the radar's target number; -1 if the radar does not track the target
float64 speed_mps       # the target's speed over ground
float64 course_deg      # the target's course over ground, clockwise from true north
