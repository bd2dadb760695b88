#!/bin/bash
# Usage: lint.sh BUILD            checks everything; BUILD need only be configured
#        lint.sh --changed BUILD  the same, but clang-tidy only on the files that have changed
#        lint.sh --format         rewrites the C, CUDA and Python files
set -euo pipefail

cd "$(dirname "$0")/.."
scripts/packages.sh lint

# for_files PATTERNS COMMAND...: runs the command on the files that match, if there are any.
for_files() {
    local patterns file
    read -ra patterns <<<"$1"
    git ls-files --cached --others --exclude-standard -- "${patterns[@]}" |
        while read -r file; do [[ ! -f $file ]] || echo "$file"; done |
        xargs -r -d '\n' "${@:2}"
}

python_tools=${XDG_CACHE_HOME:-$HOME/.cache}/ferry/python-lint
ruff=$python_tools/bin/ruff
mypy=$python_tools/bin/mypy
if ! "$mypy" --version >/dev/null 2>&1; then
    packages=('ruff==0.14.*' 'mypy==1.18.*')
    echo "Installing from PyPI in $python_tools: ${packages[*]}"
    python3 -m venv --clear "$python_tools"
    "$python_tools/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
fi
export RUFF_NO_CACHE=true

sources='*.c *.cpp *.h *.cu *.cuh'
if [[ $1 == --format ]]; then
    for_files "$sources" clang-format -i
    for_files '*.py' "$ruff" format
    exit
fi

# Since the upstream branch, or else in the latest commits.
changed_files() {
    local base
    base=$(git merge-base HEAD '@{upstream}' 2>/dev/null || git rev-parse HEAD)
    [[ $base != "$(git rev-parse HEAD)" ]] || base=$(git rev-list --max-count=11 HEAD | tail -n 1)
    git diff --name-only --diff-filter=d "$base"
    git ls-files --others --exclude-standard
}

# A header is checked through one file that includes it.
changed_sources() {
    local file
    changed_files | while read -r file; do
        if [[ $file != *.h ]]; then
            echo "$file"
        elif [[ -f ${file%.h}.c ]]; then
            echo "${file%.h}.c"
        else
            git grep -lE "^#include .(.*/)?${file##*/}" -- "${file%%/*}/*.c" | sed -n 1p || true
        fi
    done | sed "s|^|$PWD/|"
}

selection=(cat)
if [[ $1 == --changed ]]; then
    selection=(grep -xF -e "$(changed_sources)")
    shift
fi
build=$(realpath "$1")
status=0
echo "clang-format"
for_files "$sources" clang-format --dry-run --Werror || status=1
echo "shellcheck"
for_files '*.sh .ci/run' shellcheck --external-sources --source-path=SCRIPTDIR || status=1
echo "ruff and mypy"
for_files '*.py' "$ruff" check || status=1
for_files '*.py' "$ruff" format --check || status=1
for_files '*.py :!tests' "$mypy" --strict --cache-dir "$build/mypy" || status=1
echo "clang-tidy"
tidy=(clang-tidy --quiet --extra-arg=-fno-caret-diagnostics)
# clang-tidy checks a file once for each target that compiles it. Only other macros or another MPI's
# headers make that worth while.
database=$build/tidy/compile_commands.json
mkdir -p "$build/tidy"
jq --arg generated "$build/" '
    map(select(.file | endswith(".c") and (startswith($generated) | not))) |
    unique_by([.file, (.command | scan(" -D\\S+| -isystem \\S+") | select(endswith("_EXPORTS") | not))])
    ' "$build/compile_commands.json" >"$database"
jq -r 'map(.file) | unique[]' "$database" | { "${selection[@]}" || true; } |
    xargs -r -d '\n' -n 1 -P "$(nproc)" "${tidy[@]}" -p "$build/tidy" || status=1
"${tidy[@]}" scripts/*.c -- -std=c11 -D_GNU_SOURCE -Iinclude -Isrc || status=1
"${tidy[@]}" tests/install/consumer/*.c -- -std=c11 "-I$build/src/ferry/include" || status=1
exit $status
