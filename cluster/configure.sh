#!/usr/bin/env bash
# Sets up the shells that Ray's launcher opens on a node. The argument is where runs are stored.
set -euo pipefail

cat >~/.seqrl-env <<SETTINGS
export PATH="\$HOME/.seqrl-venv/bin:\$PATH"
export SEQRL_RUNS=$(printf %q "$1")
export RAY_AUTH_MODE=token
SETTINGS
line='. ~/.seqrl-env'
for file in ~/.bashrc ~/.profile; do
  grep -qxF "$line" "$file" 2>/dev/null || echo "$line" >>"$file"
done
