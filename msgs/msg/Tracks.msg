# All confirmed tracks. An empty list means free water only in the sectors that Coverage reports as clear.
std_msgs/Header header                # stamp: the time to which all states are predicted
builtin_interfaces/Time newest_frame  # capture time of the latest image that the detector processed; zero if none
OwnShip own_ship                      # own ship's state at the stamp
Track[] tracks                        # sorted by id
