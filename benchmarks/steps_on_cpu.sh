#!/usr/bin/env bash
# The whole training steps of docs/performance.md, on one thread. Each part runs by itself:
#
#   benchmarks/steps_on_cpu.sh retained [FOLDER [MODEL...]]   eager and sparse, heap retained
#   benchmarks/steps_on_cpu.sh default  [FOLDER [MODEL...]]   the same under the default allocator
#   benchmarks/steps_on_cpu.sh compiled [FOLDER [MODEL...]]   torch.compile, heap retained
#
# Each model's rows are kept in FOLDER/steps/PART/MODEL.csv, and a model that has rows is skipped, so
# a part can be stopped and resumed. Delete that file to measure again. Every call ends by joining
# all rows into FOLDER/steps-cpu.csv, and making FOLDER/report.md and FOLDER/steps.png from them.
set -euo pipefail
part=${1:-retained} out=${2:-results} python=${PYTHON:-python} status=0
case $part in
retained | default) flags=(--allocator "$part" --against "PyG eager" "PyG sparse") ;;
compiled) flags=(--allocator retained --against "PyG compiled") ;;
*) echo "error: '$part' is no part. Give retained, default or compiled." >&2 && exit 2 ;;
esac
export OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1
all=$("$python" -c 'from pyg_stc.benchmark.workloads import WORKLOADS; print(*WORKLOADS)')
asked=("${@:3}") kept=$out/steps/$part

keep_rows() { # of the last run, even if it was stopped
    [[ -f $kept/run/kernels.csv ]] || return 0
    (cd "$kept" && awk -F, 'NR == 1 { head = $0; next }
        !seen[$2]++ { print head >($2 ".csv") } { print >($2 ".csv") }' run/kernels.csv)
    rm "$kept/run/kernels.csv"
}
run() {
    "$python" -m pyg_stc.benchmark --device cpu --threads 1 --rounds "${ROUNDS:-3}" \
        --scale "${SCALE:-1}" --model "$@" "${flags[@]}" --out "$kept/run" || status=1
    keep_rows
}

keep_rows
missing=()
for model in ${asked[@]:-$all}; do [[ -f $kept/$model.csv ]] || missing+=("$model"); done
if [[ $part == compiled ]]; then # a process each, so that a crash of the compiler loses one model
    for model in "${missing[@]}"; do run "$model"; done
elif ((${#missing[@]})); then
    run "${missing[@]}"
fi

files=()
for part in retained default compiled; do
    for model in $all; do
        if [[ -f $out/steps/$part/$model.csv ]]; then files+=("$out/steps/$part/$model.csv"); fi
    done
done
((${#files[@]})) || exit 1
awk 'NR == 1 || FNR > 1' "${files[@]}" >"$out/steps-cpu.csv"
"$python" -m pyg_stc.benchmark --report "$out/steps-cpu.csv" --out "$out"
exit $status
