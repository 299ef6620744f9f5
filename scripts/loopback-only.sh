#!/usr/bin/env bash
# Run a command in a network namespace that has only loopback, so that test traffic never reaches a vessel's network.
# Where the machine allows no such namespace, DDS discovery is still kept to this host.
set -euo pipefail
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
[ "${ROS_DISTRO:-}" != humble ] || export ROS_LOCALHOST_ONLY=1
unshare=(unshare --net)
[ "$(id -u)" = 0 ] || unshare+=(--map-root-user)
if "${unshare[@]}" ip link set lo up 2>/dev/null; then
  exec "${unshare[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
echo "No network namespace can be made here: running on the host's network." >&2
exec "$@"
