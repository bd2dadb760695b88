#!/bin/bash
# Compiles and links an OpenSHMEM program. It takes the compiler's arguments, and --check, which
# lets `ferry check` see the program's loads, stores and threads.
# Called as oshc++ it runs the C++ compiler. SHMEM_CC and SHMEM_CXX name others than cc and c++.
home=$(dirname "$(dirname "$(realpath "$0")")")
compiler=${SHMEM_CC:-cc}
[[ $0 != *++ ]] || compiler=${SHMEM_CXX:-c++}

link=("-L$home/lib" -Xlinker -rpath -Xlinker "$home/lib" -lferry-shmem)
has_input=
arguments=()
links=1
for argument; do
    case $argument in
    -c | -S | -E | -M | -MM | -fsyntax-only) links= ;;
    - | [!-]*) has_input=1 ;;
    --check)
        # By way of -Wp the option instruments the code, and does not bring the sanitizer's library.
        arguments+=(-g "-Wp,-fsanitize=thread" -U_FORTIFY_SOURCE)
        link+=("@$home/lib/ferry-hooks.options" -lferry-hooks)
        continue
        ;;
    esac
    arguments+=("$argument")
done
[[ $has_input && $links ]] || link=()
exec "$compiler" "-I$home/include" "${arguments[@]}" "${link[@]}"
