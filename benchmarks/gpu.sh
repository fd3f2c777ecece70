#!/usr/bin/env bash
# All that needs a GPU, from a checkout that need not be installed. Usage: bash benchmarks/gpu.sh DATA [OUTPUT]
# A third argument, --rehearse, goes through the same steps at a tiny size, and needs no GPU.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
packages=$(mktemp -d)
trap 'rm -r "$packages"' EXIT
ln -s "$root/training" "$packages/vanilla_training"
export PYTHONPATH="$root:$packages${PYTHONPATH:+:$PYTHONPATH}" HF_HUB_DISABLE_PROGRESS_BARS=1
python -m benchmarks.gpu "${1:?Give the folder that holds multi30k/ and wmt14/}" "${2:-runs/gpu}" "${@:3}"
