# The simulated vessel. The mount is also on /tf_static; it is repeated here so that the demo runs without tf2_msgs.
cameras:
  camera:
    forward_m: 2.0
    height_m: 6.0
    pitch_deg: 3.0
