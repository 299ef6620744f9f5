# Every parameter of commit dbc1aa3, each at a value other than its default.
cameras:
  camera:
    {height_m: 3.5, forward_m: 1.5, left_m: -0.5, roll_deg: 0.7, pitch_deg: 2.5, yaw_deg: -10, time_offset_s: 0.04,
     horizontal_fov_deg: null, fx_px: 1100, fy_px: 1110, cx_px: 630, cy_px: 350, distortion_model: equidistant,
     distortion: [-0.02, 0.003, 0.0, 0.0]}
  stern: {height_m: 2.5, yaw_deg: 180, horizontal_fov_deg: 95}
vision:
  {profile: papers, backend: openvino, reduced_precision: false, threads: 3, models_directory: ../model,
   detector_onnx: yolo.onnx, detector_labels: "8=ship,1=buoy", input_size_px: 960, min_score: 0.45, max_detections: 50,
   horizon_band: false, band_height_px: 128, band_max_width_px: 1920, dehaze: when_hazy,
   own_hull_mask: "{camera}/own_hull.png",
   visibility: {hazy_above: 0.5, dark_below: 30, glare_above: 0.4, smoothing_s: 2.0, frozen_after_s: 3.0}}
fusion:
  {own_mmsi: 257000001, origin_height_m: 0.8, antenna_forward_m: -1.0, antenna_left_m: 0.3, antenna_up_m: 2.0,
   station_latitude_deg: 59.3, station_longitude_deg: 10.6, station_heading_deg: 210, heading_sigma_deg: 1.0,
   tilt_sigma_deg: 0.3, heave_sigma_m: 0.2, box_sigma_px: 2.0, use_horizon: false, radar_range_sigma_m: 20,
   radar_bearing_sigma_deg: 1.5, confirm_s: 2.0, coast_s: 30, max_tracks: 1000, obstacle_range_m: 200,
   manoeuvre_model: manoeuvres.json, alarm_cpa_m: 80, alarm_tcpa_s: 240, camera_timeout_s: 1.5, attitude_timeout_s: 2.5,
   fix_timeout_s: 4, ais_timeout_s: 300, radar_timeout_s: 12, clock_jump_s: 5}
ins: {convention: ned, heading_offset_deg: 3.5, base_frame: hull}
nmea: {sources: ["udp://127.0.0.1:10110", "serial:///dev/ttyUSB0?baud=38400"], require_checksum: false}
nmea_out:
  {period_s: 3, max_targets: 20, first_number: 10, last_number: 60, sentences: [TTM], talker: II, include_ais: false}
inputs:
  {encoding: bayer_rggb8, image_topics: [/camera/image_raw, /stern/image_raw], fix_topic: /gps/fix, ins_topic: /imu/data,
   clock_tolerance_s: 5, date_order: day_first, video_start: 2025-06-15T15:06:40Z}
outputs: {track_period_s: 0.5, scene_masks: true, bag: true, nmea: true}
ros: {reliability: best_effort, image_transport: compressed, idle_rate_hz: 2, shed_period_s: 1.0}
