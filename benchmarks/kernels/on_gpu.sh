#!/usr/bin/env bash
# The CUDA tests, a tile sweep and the benchmark, within ten minutes. Results land in FOLDER as they
# come, so a stage that runs out of time keeps what it has.
#
#   benchmarks/kernels/on_gpu.sh [FOLDER]
set -uo pipefail
out=$(realpath -m "${1:-results}")
python=${PYTHON:-python}
cd "$(dirname "$0")/../.."
if ! "$python" -c 'import torch, sys; sys.exit(not torch.cuda.is_available())'; then
    echo "error: $python has no torch that sees a GPU. Set PYTHON to one that does." >&2
    exit 2
fi
mkdir -p "$out"
failed=0

# stage NAME END ARGUMENTS...: run Python until END seconds after the script's start.
stage() {
    local name=$1 left=$(($2 - SECONDS))
    shift 2
    timeout --kill-after=5 "$((left > 1 ? left : 1))" "$python" -u "$@" >"$out/$name.log" 2>&1
    local status=$?
    echo "$name: exit status $status at $SECONDS s (124 is out of time)"
    tail -n 15 "$out/$name.log"
    [[ $status == 0 || ($status == 124 && $name != tests) ]] || failed=1
}

benchmark=(-m benchmarks.kernels --device cuda --rounds 3 --structure documents power-law)
stage tests 200 -m pytest -v tests/ops tests/nn --ignore tests/ops/test_triton_compiles.py \
    -k "triton or test_cuda or one_compilation"
stage headline 360 "${benchmark[@]}" --out "$out/headline" --case scatter_softmax attend \
    --entries 500k 10M --channels 64 300 --heads 1 --dtype float32
stage sweep 470 -m benchmarks.kernels.sweep --out "$out" --seconds 95
stage rest 580 "${benchmark[@]}" --out "$out/rest" --case attend step spmm conv \
    --entries 4k 500k --channels 100 --heads 4 --against "PyG eager" embedding_bag "torch CSR"
exit $failed
