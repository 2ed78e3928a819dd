#!/usr/bin/env bash
# Everything that must pass: lint, types, the demo from a wheel, tests and toy benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The real studies and the reference R, where a sibling folder has them.
shared=$(realpath -m ../shared)
if [[ -d $shared/data ]]; then export FASTEXPR_DATA=${FASTEXPR_DATA:-$shared/data}; fi
if [[ -x $shared/bin/Rscript ]]; then
  export FASTEXPR_RSCRIPT=${FASTEXPR_RSCRIPT:-$shared/bin/Rscript}
fi
bash ci/install_programs.sh &
programs=$!

# Tests start many processes, which should not each compile Python or kernels again.
unset PYTHONDONTWRITEBYTECODE
export NUMBA_CACHE_DIR=$scratch/numba

python3 -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"
pip install --quiet uv
uv pip install --quiet --editable ".[dev]"

ruff check .
ruff format --check .
mypy &
types=$!

uv build --quiet --wheel --out-dir "$scratch/dist"
uv venv --quiet "$scratch/user"
uv pip install --quiet --python "$scratch/user" "$scratch"/dist/*.whl
(cd "$scratch" && user/bin/fastexpr demo --genes 2000 --samples 40)
wait "$types"

fastexpr warmup
wait "$programs"
pytest -n auto --dist loadfile
pytest -n auto --dist loadfile benchmarks --size toy --results "$scratch/results" --quiet >"$scratch/toy.log" ||
  { cat "$scratch/toy.log"; exit 1; }
tail -n 1 "$scratch/toy.log"
