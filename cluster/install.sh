#!/usr/bin/env bash
# Installs this checkout and its tested dependencies on a node, in ~/.seqrl-venv.
set -euo pipefail
cd "$(dirname "$0")/.."

for python in python3 python3.12 python3.11 ""; do
  [ -n "$python" ] || { echo "seqrl needs Python 3.11 or later on every node" >&2; exit 1; }
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
done
[ -x ~/.seqrl-venv/bin/pip ] || "$python" -m venv ~/.seqrl-venv
# Editable, so that a later `ray up` need only copy the files.
~/.seqrl-venv/bin/pip install -q --disable-pip-version-check -c constraints.txt -e ".[all]" "$@"
