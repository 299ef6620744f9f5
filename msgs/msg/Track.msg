# One tracked vessel, buoy or aid to navigation.
# An unknown value is NaN in a float, -1 in a signed integer, and an empty string.
# In a bearing-only track, every field that depends on range is NaN.
uint64 id         # track ID
string label      # object class: ship, buoy, aid_to_navigation, virtual_aid or unknown
string[] sources  # the sensors that currently update the track: ais, camera, radar
float64 age_s     # time since the track was created
float64 unseen_s  # time since the last measurement
bool stale        # a measurement is overdue, so the state is predicted by dead reckoning

float64 latitude_deg     # position of the hull's center, WGS 84; positive north
float64 longitude_deg    # positive east
float64 speed_mps        # speed over ground
float64 course_deg       # course over ground, clockwise from true north
float64 turn_rate_deg_s  # rate of change of the course, positive to starboard
float64[16] covariance   # row-major 4x4 covariance of east, north (m), east velocity and north velocity (m/s)

float64 east_m               # position east of own ship
float64 north_m              # position north of own ship
float64 range_m              # distance from own ship
float64 bearing_deg          # bearing from own ship, clockwise from true north; NaN without a heading
float64 bearing_drift_deg_s  # bearing rate, positive clockwise
float64 relative_bearing_deg # bearing from own ship, clockwise from the bow, 0 to 360

float64 cpa_m         # distance at the closest point of approach (CPA); range_m if tcpa_s is negative or NaN
float64 tcpa_s        # time to the CPA; negative if it is in the past, NaN without relative motion
float64 cpa_sigma_m   # standard deviation of cpa_m
float64 tcpa_sigma_s  # standard deviation of tcpa_s
# Encounter geometry, advisory only:
# none, head_on, crossing_from_starboard, crossing_from_port, overtaking (by own ship) or overtaken.
string encounter
bool alarm  # collision alarm; its thresholds are fusion.alarm_cpa_m and fusion.alarm_tcpa_s

# Maneuver class: unknown, stopped, course_keeping, accelerating, decelerating, turning_port or turning_starboard.
string state
float64[] state_probabilities  # probability of each class except unknown, in the order above

uint32 mmsi          # Maritime Mobile Service Identity; 0 without AIS
string name          # name from AIS
int16 ship_type -1   # ship and cargo type code from AIS (ITU-R M.1371)
float64 heading_deg  # heading from AIS, clockwise from true north
float64 length_m     # overall length
float64 beam_m       # overall width
bool mmsi_conflict   # another track has the same MMSI
bool mmsi_doubtful   # the MMSI is a factory default, or invalid under ITU-R M.585
bool without_ais     # a ship with no AIS reports, although the AIS receiver works

WakeCues wake      # wake features on the sea surface, in meters; NaN if no wake is associated
Sighting sighting  # the latest associated camera detection
