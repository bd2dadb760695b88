#!/bin/bash
# A build without UCX.
source "$(dirname "$0")/harness.sh"

host_says_what_to_install() {
    FERRY_MACHINES=2 expect 1 "$ferry" run -n 2 "$build/examples/allreduce"
    contains err "Install libucx-dev"
}

run_cases
