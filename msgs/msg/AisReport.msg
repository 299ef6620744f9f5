# One decoded AIS message (ITU-R M.1371).
# An unknown value is NaN in a float, -1 in a signed integer, and an empty string.
# Publishers must set unknown floats to NaN: the default of 0 is a valid speed, course and heading.
std_msgs/Header header  # stamp: the time at which the position was measured

uint32 mmsi     # Maritime Mobile Service Identity of the sender
string station  # station class: A, B, aid_to_navigation, base_station or aircraft
bool own_ship   # the message is from own ship's transponder, or has own ship's MMSI

float64 latitude_deg     # position of the sender's antenna, WGS 84; positive north
float64 longitude_deg    # positive east
bool accurate            # position accuracy flag: the error is below 10 m
bool long_range          # message 27, whose resolution is 185 m, 1 kn and 1 degree
float64 speed_mps        # speed over ground
float64 course_deg       # course over ground, clockwise from true north
float64 heading_deg      # heading, clockwise from true north
float64 turn_rate_deg_s  # rate of turn, positive to starboard
float64 turn_direction   # -1 port, 0 not turning, 1 starboard; may be set without a rate
int16 status -1          # navigational status code, such as 0 under way, 1 at anchor, 5 moored

string name             # name of the vessel or aid to navigation
string call_sign        # radio call sign
int16 ship_type -1      # ship and cargo type code
float64 to_bow_m        # distance from the antenna to the bow
float64 to_stern_m      # distance from the antenna to the stern
float64 to_port_m       # distance from the antenna to the port side
float64 to_starboard_m  # distance from the antenna to the starboard side
float64 length_m        # overall length; may be set without the four distances
float64 beam_m          # overall width
bool virtual_aid        # a virtual aid to navigation, which has no physical structure
