# Camera coverage around own ship. The absence of a track means free water only in a sector whose sight is clear.
std_msgs/Header header  # stamp: the time at which the coverage is valid
Sector[] sectors        # contiguous, from 0 to 360 degrees clockwise from the bow
