# Each camera gets its own vision and overlay nodes. Its driver publishes NAME/image_raw and NAME/camera_info.
# One fusion node combines all cameras into one track list.
cameras:
  port:
    height_m: 4.0
    yaw_deg: 40
  starboard:
    height_m: 4.0
    yaw_deg: -40
