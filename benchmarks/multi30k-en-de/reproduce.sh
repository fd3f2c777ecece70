#!/usr/bin/env bash
# Trains this model anew on two cores, in runs/, and scores it: bash reproduce.sh DATA
set -euo pipefail
data=$(cd "$1/multi30k" && pwd)
cd "$(dirname "$0")/../.."
OMP_NUM_THREADS=1 torchrun --nproc-per-node 2 -m vanilla_transformer train \
    --train "$data/train" --valid "$data/valid" --source-lang en --target-lang de \
    --config benchmarks/multi30k-en-de/recipe.toml --output runs/multi30k-long
python -m benchmarks.publish runs/multi30k-long runs/multi30k-en-de
python -m benchmarks.quality runs/multi30k-en-de "$data/test2016" --moses
