# One Dockerfile for every platform; compose.yaml sets the build arguments. UNBUILT: linted only. See docs/getting-started.md.
ARG BASE_IMAGE=ros:jazzy-ros-base
FROM ${BASE_IMAGE}

ARG DISTRO=jazzy
ARG ROS_APT_SOURCE_VERSION=1.2.0
ARG GPU_REQUIREMENT=""
ARG DEBIAN_FRONTEND=noninteractive
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# NVIDIA's images have no ROS repository.
# hadolint ignore=DL3008,SC1091
RUN if [ ! -d "/opt/ros/${DISTRO}" ]; then \
      apt-get update && apt-get install -y --no-install-recommends ca-certificates curl \
      && source /etc/os-release \
      && curl -fsSL -o /tmp/ros.deb "https://github.com/ros-infrastructure/ros-apt-source/releases/download/${ROS_APT_SOURCE_VERSION}/ros2-apt-source_${ROS_APT_SOURCE_VERSION}.${VERSION_CODENAME}_all.deb" \
      && dpkg -i /tmp/ros.deb && rm /tmp/ros.deb; \
    fi \
    && apt-get update && apt-get install -y --no-install-recommends \
      build-essential cmake python3-colcon-common-extensions python3-numpy python3-venv \
      "ros-${DISTRO}-ros-base" "ros-${DISTRO}-cv-bridge" "ros-${DISTRO}-nmea-msgs" "ros-${DISTRO}-vision-msgs" \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/marine_perception
COPY . .
# hadolint ignore=SC1090
RUN source "/opt/ros/${DISTRO}/setup.bash" \
    && PIP_NO_CACHE_DIR=1 make ros \
    && if [ -n "${GPU_REQUIREMENT}" ]; then .venv/bin/python -m pip install --no-cache-dir "${GPU_REQUIREMENT}"; fi \
    && rm -rf build log

# Inference engines are built on first use, and cached in a volume at this path.
ENV XDG_CACHE_HOME=/var/cache/perception
ENTRYPOINT ["/opt/marine_perception/docker/entrypoint.sh"]
CMD ["ros2", "launch", "marine_perception", "full.launch.py"]
STOPSIGNAL SIGINT
