#!/usr/bin/env bash
# shellcheck disable=SC1091
set -e
source /opt/marine_perception/install/setup.bash
source /opt/marine_perception/.venv/bin/activate
exec "$@"
