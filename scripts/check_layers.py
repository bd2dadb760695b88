"""Checks that no two modules depend on each other, that src's folders keep their order, and that
what a module owns is touched nowhere else.

A module is the files of one name, such as queue.c and queue.h. It depends on the headers that it
includes, and on the modules whose symbols its object file uses. So the build must be complete.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A folder of src may use those before it. docs/architecture.md says what each owns.
LAYERS = (
    "base standalone bootstrap kernels device exec memory link net comm monitor coll p2p multinode "
    "api heap fft check record"
).split()
PRODUCT = ("src", "compat", "cli", "gpus")
SAME_TARGET = {"ferry_lower.dir": "ferry_upper.dir"}
# Text that may stand only in those files of src.
OWNERS = {
    r"\bcu\.(ipc_\w+|(un)?map|(un)?reserve|host_(un)?register|\w+port_handle)\(": "memory/",
    r"settings\(\)->warn_after": "(monitor/|base/reminder)",
    r"->matching\b": "comm/match",
    r"->watch\b": "monitor/",
    r"comm->collectives\b": "coll/collective",
    r"comm->scales\b": "api/operators",
    r"comm->multinode->": "multinode/",
}
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)

Module = tuple[str, ...]  # the parts of its path, without the suffix
Dependency = tuple[Module, Module, str]  # who uses whom, and what of it


def module_of(root: Path, file: Path) -> Module:
    return file.resolve().relative_to(root).with_suffix("").parts


def includes(root: Path) -> Iterator[Dependency]:
    for folder in PRODUCT:
        for file in sorted((root / folder).rglob("*")):
            if file.suffix not in (".c", ".h", ".cu", ".cuh"):
                continue
            search = [parent for parent in file.parents if root in parent.parents] + [root / "src"]
            for name in INCLUDE.findall(file.read_text()):
                found = [place / name for place in search if (place / name).is_file()]
                if found:
                    yield module_of(root, file), module_of(root, found[0]), name


def symbols(object_files: list[str]) -> Iterator[tuple[str, str, str]]:
    command = ["nm", "--portability", "--extern-only", "--print-file-name", *object_files]
    for line in subprocess.check_output(command, text=True).splitlines():
        object_file, symbol = line.rsplit(": ", 1)
        name, kind = symbol.split()[:2]
        yield object_file, name, kind


def calls(root: Path, build: Path) -> Iterator[Dependency]:
    origins: dict[str, tuple[str, Module]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not any(root / folder in source.parents for folder in PRODUCT):
            continue
        words = shlex.split(entry["command"])
        object_file = Path(entry["directory"], words[words.index("-o") + 1])
        target = next(part for part in object_file.parts if part.endswith(".dir"))
        origins[str(object_file)] = SAME_TARGET.get(target, target), module_of(root, source)
    definers: dict[tuple[str, str], Module] = {}
    uses: list[tuple[str, Module, str]] = []
    for path, name, kind in symbols(list(origins)):
        target, module = origins[path]
        if kind == "U":
            uses.append((target, module, name))
        else:
            definers[target, name] = module
    for target, user, name in uses:
        if (target, name) in definers:
            yield user, definers[target, name], name


def faults(dependencies: list[Dependency]) -> Iterator[str]:
    graph: dict[Module, dict[Module, str]] = defaultdict(dict)
    for user, used, what in dependencies:
        if user != used:
            graph[user].setdefault(used, what)

    def describe(user: Module, used: Module) -> str:
        return f"{'/'.join(user)} uses {graph[user][used]} of {'/'.join(used)}"

    for user in sorted(graph):
        for used in sorted(graph[user]):
            if user[0] == used[0] == "src" and LAYERS.index(user[1]) < LAYERS.index(used[1]):
                yield f"{describe(user, used)}, which is a higher layer"
                del graph[user][used]
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "a cycle: " + "; ".join(map(describe, cycle, cycle[1:]))
            del graph[cycle[0]][cycle[1]]


def trespasses(root: Path) -> Iterator[str]:
    for file in sorted((root / "src").rglob("*.[ch]")):
        name = file.relative_to(root / "src").as_posix()
        text = file.read_text()
        for pattern, owner in OWNERS.items():
            found = re.search(pattern, text)
            if found and not re.match(owner, name):
                yield f"src/{name} has {found[0]}, which belongs to {owner}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--source", type=Path, default=Path(__file__).parent.parent)
    arguments = parser.parse_args()
    root = arguments.source.resolve()
    found = [*faults([*includes(root), *calls(root, arguments.build)]), *trespasses(root)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
