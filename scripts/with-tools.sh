#!/usr/bin/env bash
# Runs a command with the tools that scripts/setup.sh installed.
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/env.sh"
exec "$@"
