#!/bin/bash
# Usage: manual.sh FERRY OUTPUT
# Writes the manual page from the command's own help, so that the two cannot differ.
set -euo pipefail

ferry=$1
export ASAN_OPTIONS=detect_leaks=0

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/"
}

verbatim() {
    printf '.nf\n%s\n.fi\n' "$("$ferry" "$@" | escape)"
}

{
    printf '.TH FERRY 1 "" "%s"\n' "$("$ferry" --version)"
    printf '.SH NAME\nferry \\- run, check and measure programs with several GPU ranks\n'
    printf '.SH SYNOPSIS\n'
    verbatim --help
    printf '.SH COMMANDS\n'
    for command in $("$ferry" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'); do
        printf '.SS ferry %s\n' "$command"
        verbatim "$command" --help
    done
    printf '.SH ENVIRONMENT\n'
    "$ferry" settings | escape | sed -e 's/^FERRY_/.TP\n.B &/' -e 's/^ *//'
    printf '.SH SEE ALSO\nThe manual is in share/doc/ferry, and the API in include/ferry.h, under the same prefix.\n'
} >"$2.new"
mv "$2.new" "$2"
