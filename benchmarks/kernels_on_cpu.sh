#!/usr/bin/env bash
# The runs behind docs/performance.md, which take about half an hour on two cores.
# SCATTER_PYTHON should have torch-scatter and torch-sparse, for the kernels' baselines.
#
#   benchmarks/kernels_on_cpu.sh DATA [FOLDER [layers]]
#
# With "layers", it stops before the kernels by themselves.
set -euo pipefail
data=${1:?Give the data folder, with corpora and pool.}
out=${2:-results}
export NUMBA_THREADING_LAYER=omp
run() { "${PYTHON:-python}" -m pyg_stc benchmark --device cpu --rounds 3 --out "$out/$1" "${@:2}"; }
join() { (cd "$out" && awk 'NR == 1 || FNR > 1' $(printf '%s/kernels.csv ' "${@:2}") >"$1"); }

run layers --case layer
join layers-cpu.csv layers
run small --layer GCNConv SAGEConv ResGatedGraphConv GATConv --entries 100 3k 20k 50k \
    --structure uniform --rounds 15
run compiled --layer GCNConv GINEConv GATConv --structure uniform --against "PyG eager" "PyG compiled"
join small-cpu.csv small
join compiled-cpu.csv compiled
run general --layer GATConv GATv2Conv TransformerConv HypergraphConv --entries 20k 500k \
    --structure uniform --against "Our general route"
join general-cpu.csv general
run inner --layer GINEConv --variant inner --structure uniform --against "PyG eager"
run far --layer EdgeConv --variant far --structure uniform --against "PyG eager"
join exact-cpu.csv inner far

[[ ${3:-} != layers ]] || exit 0
PYTHON=${SCATTER_PYTHON:-${PYTHON:-python}}
run ops --case scatter_softmax attend spmm --entries 1k 32k 500k --channels 64 --heads 1 4
run word-graph --case spmm --structure word-graph --data "$data" \
    --against embedding_bag "torch CSR" torch-sparse
run conv --case conv --entries 1k 32k --channels 100 --heads 1 4
run step --case step --structure ohsumed --data "$data" --entries 1k 16k \
    --against "PyG eager" embedding_bag "torch CSR" torch-sparse padded
join kernels-cpu.csv ops word-graph conv step
