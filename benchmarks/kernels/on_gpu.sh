#!/usr/bin/env bash
# The CUDA tests, a tile sweep and the benchmark, within ten minutes. Results land in FOLDER as they
# come, so a stage that runs out of time keeps what it has. FOLDER/report.md sums them up.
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
stages=()

# stage NAME END ARGUMENTS...: run Python until END seconds after the script's start.
stage() {
    local name=$1 left=$(($2 - SECONDS))
    shift 2
    timeout --kill-after=5 "$((left > 1 ? left : 1))" "$python" -u "$@" >"$out/$name.log" 2>&1
    local status=$?
    stages+=("- $name: exit status $status at $SECONDS s")
    echo "${stages[-1]}"
    tail -n 15 "$out/$name.log"
    [[ $status == 0 || ($status == 124 && $name != tests) ]] || failed=1
}

workers=$("$python" -c 'import os, xdist; print(f"-n{min(os.cpu_count(), 8)}")' 2>/dev/null)
benchmark=(-m benchmarks.kernels --device cuda --rounds 3 --dtype float32)
rm -f "$out"/{kernels,layers,rest}/report.md
OMP_NUM_THREADS=1 stage tests 170 -m pytest -q $workers tests/ops tests/nn \
    --ignore tests/ops/test_triton_compiles.py -k "triton or test_cuda or one_compilation"
stage kernels 280 "${benchmark[@]}" --out "$out/kernels" --case attend scatter_softmax \
    --structure documents power-law --entries 500k 10M --channels 64 300 --heads 1 \
    --against "PyG eager" "PyG compiled"
stage layers 420 "${benchmark[@]}" --out "$out/layers" --case layer --entries 1M --variant plain
stage sweep 530 -m benchmarks.kernels.sweep --out "$out" --seconds 85
stage rest 585 "${benchmark[@]}" --out "$out/rest" --case step conv spmm --structure documents \
    --entries 4k --channels 100 --heads 4 --against "PyG eager" embedding_bag "torch CSR"

{
    for name in kernels layers rest; do
        printf '### %s\n\n%s\n\n' "$name" "$(cat "$out/$name/report.md" 2>/dev/null)"
    done
    printf 'Stages, where 124 means out of time:\n\n'
    printf '%s\n' "${stages[@]}"
    printf '\nTests: %s\n\n' "$(tail -n 1 "$out/tests.log")"
    grep -E '^(Timed|- )' "$out/sweep.log"
} >>"$out/report.md"
echo "The report is $out/report.md. To use the sweep's tiles: export PYG_STC_TILES=$out/tiles.json"
exit $failed
