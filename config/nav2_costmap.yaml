# A Nav2 local costmap that uses the fusion node's point clouds. Merge it into your Nav2 parameters.
# Nav2's defaults suit indoor robots: they discard every point beyond 2.5 m, or off the plane z = 0.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 400
      height: 400
      resolution: 1.0
      update_frequency: 5.0
      publish_frequency: 1.0
      robot_radius: 3.0
      track_unknown_space: true  # unobserved water is unknown, not free
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # The points lie in base_link's plane, so heave and roll move them far from odom's plane.
        min_obstacle_height: -200.0
        max_obstacle_height: 200.0
        observation_sources: obstacles open_water
        obstacles:
          topic: /obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -200.0
          max_obstacle_height: 200.0
          obstacle_max_range: 200.0
        open_water:
          topic: /open_water
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -200.0
          max_obstacle_height: 200.0
          raytrace_max_range: 300.0
          expected_update_rate: 1.0  # seconds; the topic stops when every camera is blind, and the costmap becomes stale
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 15.0
        cost_scaling_factor: 0.2
