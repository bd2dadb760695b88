# A front for CMake. Each target first installs what it needs and lacks, and says so.
#
#   make                      the library and the command, in build/
#   make demo                 an all-reduce on four ranks, on the GPU if there is one
#   make test                 the quick tests; those that need a GPU are skipped without one
#   make test-gpu             the tests that need a GPU, PyTorch's and CuPy's too; fails without one
#   make install PREFIX=DIR   also takes DESTDIR
#   make package              a Debian package, a wheel and a relocatable archive, in build/
#   make bench                the whole benchmark with its peers; tables and a plot in build/compare
#   make lint                 the linters; clang-tidy only on what has changed
#   make format, make clean
#
# The demo, tests and benchmarks compile kernels for this machine's GPU alone. FULL=1 compiles them
# for all, runs every test and lints every file. LEAVE_OUT matches the labels of tests to leave out.
# CMAKE_ARGS goes to cmake, as in CMAKE_ARGS=-DFERRY_CUDA=OFF, CTEST_ARGS to ctest, and BENCH_ARGS to
# bench/compare.py.

BUILD := build
PREFIX ?= /usr/local
JOBS := $(shell nproc)

LEAVE_OUT := $(if $(FULL),,long|slow|release)
for_all_gpus := $(or $(FULL),$(filter all install package configure,$(or $(MAKECMDGOALS),all)))
# Many tests mostly wait for deadlines, so they pay to run more at once than there are cores.
export CTEST_PARALLEL_LEVEL ?= 4

MAKEFLAGS += --no-print-directory
compile = cmake --build "$(BUILD)" --parallel $(JOBS)
run_tests = python3 -B scripts/run_tests.py "$(BUILD)"

.PHONY: all configure demo test-tools everything test test-gpu install package bench lint format clean
.NOTPARALLEL:

all: configure
	@$(compile) --target ferry_manual

configure:
	@scripts/configure.sh $(if $(for_all_gpus),,--this-gpu) "$(BUILD)" $(CMAKE_ARGS)

demo: configure
	@$(compile) --target ferry_cli example_allreduce
	@scripts/demo.sh "$(BUILD)"

# GPU machines often have no network, so test-gpu and bench use whichever MPI is there, and
# loopback if they cannot make namespaces.
test-tools:
	@scripts/packages.sh build test $(if $(filter test-gpu bench,$(MAKECMDGOALS)),,mpi namespaces fuzz venv)
	@$(if $(filter test-gpu bench,$(MAKECMDGOALS)),,scripts/mpi_abi.sh)

everything: test-tools configure
	@$(compile)

test: everything
	$(run_tests) --leave-out '$(LEAVE_OUT)' $(CTEST_ARGS)

test-gpu: everything
	TEST_REQUIRE_GPU=1 $(run_tests) -L gpu $(CTEST_ARGS)

install: all
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(PREFIX)"

package: all
	cpack --config "$(BUILD)/CPackConfig.cmake" -B "$(BUILD)"
	scripts/release.sh "$(BUILD)"

bench: test-tools configure
	@$(compile) --target benchmarks
	@scripts/bench.sh "$(BUILD)" $(BENCH_ARGS)

lint: test-tools configure
	@scripts/lint.sh $(if $(FULL),,--changed) "$(BUILD)"

format:
	@scripts/lint.sh --format

clean:
	rm -rf "$(BUILD)"
