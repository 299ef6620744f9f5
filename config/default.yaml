# Copy this file for your vessel, and pass it as `params_file:=` or `run --config`. docs/parameters.md lists every key.
cameras:
  camera:  # subscribes to camera/image_raw and camera/camera_info; the mount comes from /tf_static
    # Without TF, set the mount here. Without CameraInfo, set the field of view.
    # height_m: 3.0
    # pitch_deg: 2.0
    # horizontal_fov_deg: 90

ins:
  convention: enu  # REP 103; `ned` for an INS whose yaw is measured from north
  base_frame: base_link

fusion:
  origin_height_m: 0.0  # height of base_link above the waterline
  # own_mmsi: 257000000
  alarm_cpa_m: 150
  alarm_tcpa_s: 180

nmea:
  sources: []  # in addition to the `nmea` topic, such as ["serial:///dev/ttyUSB0?baud=38400", "udp://:10110"]
