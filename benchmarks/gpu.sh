#!/usr/bin/env bash
# The GPU tests, then the speed benchmark, from a bare checkout. Needs neither datasets nor evaluate.
# Usage: bash benchmarks/gpu.sh DATA_FOLDER [OUTPUT_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."
packages=$(mktemp -d)
trap 'rm -r "$packages"' EXIT
ln -s "$PWD/training" "$packages/vanilla_training"
export PYTHONPATH="$PWD:$packages${PYTHONPATH:+:$PYTHONPATH}"
python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA GPU here.')"
python -m pytest -q --noconftest tests/test_gpu.py
python -m benchmarks.speed --data "$1" --output "${2:-runs/speed}" --only train-base decode-base
