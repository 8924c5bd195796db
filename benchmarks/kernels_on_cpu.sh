#!/usr/bin/env bash
# The runs behind docs/performance.md. PYTHON should have torch-scatter and torch-sparse.
#
#   benchmarks/kernels/on_cpu.sh DATA [FOLDER]
set -euo pipefail
data=${1:?Give the data folder, with corpora and pool.}
out=${2:-results}
export NUMBA_THREADING_LAYER=omp
run() { "${PYTHON:-python}" -m benchmarks.kernels --rounds 3 "$@"; }

run --out "$out/layer" --case layer
run --out "$out/tiny" --case layer --entries 100 --channels 16 --heads 1 \
    --variant plain "new graph" --structure uniform --against "PyG eager"
run --out "$out/attend" --case attend --channels 64 300
run --out "$out/scatter_softmax" --case scatter_softmax --rounds 5
run --out "$out/spmm" --case spmm --structure power-law --channels 100
run --out "$out/word-graph" --case spmm --structure word-graph --data "$data"
run --out "$out/conv" --case conv --structure documents --entries 1k 32k --channels 100 300 \
    --rounds 7 --against "PyG eager" "PyG compiled" embedding_bag "torch CSR" torch-sparse padded
run --out "$out/step" --case step --structure ohsumed --data "$data" --rounds 7
awk 'NR == 1 || FNR > 1' "$out"/{scatter_softmax,attend,spmm,word-graph,conv,step,layer,tiny}/kernels.csv \
    >"$out/kernels-cpu.csv"
run --out "$out" --report "$out/kernels-cpu.csv"
