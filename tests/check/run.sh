#!/bin/bash
source "$(dirname "$0")/../cli/harness.sh"

unit_tests() {
    cd "$here" && TEST_BUILD=$build python3 -B -m unittest "test_check.$1"
}

host_races() { unit_tests Host; }
gpu_races() { unit_tests Gpu; }

run_cases
