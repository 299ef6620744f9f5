#!/usr/bin/env bash
# The ROS wheels hold their builder's paths. Point them at the active virtual environment, so that messages build.
set -euo pipefail
include=$(python -c 'import sysconfig; print(sysconfig.get_paths()["include"])')
sed -i -E "s#/opt/python/cp[0-9cp-]+/include/python3\.[0-9]+#$include#g; s#/opt/python/cp[0-9cp-]+/lib#$VIRTUAL_ENV/lib#g" \
  "$VIRTUAL_ENV"/share/*/cmake/*generator_pyExport.cmake
