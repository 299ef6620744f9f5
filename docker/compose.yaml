# docker compose -f docker/compose.yaml up --build cpu     (or cuda, jetpack6, jetpack7)
# UNBUILT: linted only. See docs/getting-started.md.
name: marine-perception

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

x-service: &service
  # DDS must discover the vessel's other nodes, and share memory with the camera driver.
  network_mode: host
  ipc: host
  restart: unless-stopped
  environment:
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
  volumes:
    - ${BOAT_CONFIG:-../config}:/boat:ro
    - cache:/var/cache/perception
  command: [ros2, launch, marine_perception, full.launch.py, "params_file:=/boat/${PARAMS_FILE:-default.yaml}"]

services:
  cpu:
    <<: *service
    profiles: [cpu]
    build: *build

  cuda:
    <<: *service
    profiles: [cuda]
    build:
      <<: *build
      args: {BASE_IMAGE: "nvcr.io/nvidia/tensorrt:25.08-py3", GPU_REQUIREMENT: "cuda-bindings==13.*"}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  jetpack6:
    <<: *service
    profiles: [jetpack6]
    runtime: nvidia
    build:
      <<: *build
      args: {BASE_IMAGE: "nvcr.io/nvidia/l4t-jetpack:r36.4.0", DISTRO: humble, GPU_REQUIREMENT: "cuda-bindings==12.*"}

  jetpack7:
    <<: *service
    profiles: [jetpack7]
    runtime: nvidia
    build:
      <<: *build
      args: {BASE_IMAGE: "nvcr.io/nvidia/tensorrt:25.08-py3", GPU_REQUIREMENT: "cuda-bindings==13.*"}

volumes:
  cache:
