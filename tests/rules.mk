# The rules for tests and linters, which the Makefile includes.

LANG_TESTS := $(call programs,tests/compiler/test_*.c)
LANG_TOOLS := $(call programs,tests/compiler/tool_*.c)
UNIT_TESTS := $(call programs,tests/unit/test_*.c)
BACKEND_TESTS := $(call programs,tests/backend/test_*.c)
CONFORMANCE := $(call programs,tests/conformance/*/test_*.c)

$(LANG_TESTS) $(LANG_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(LANG_OBJECTS) \
    $(call objects,tests/compiler/support*.c)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka -ldl -lm -o $@

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka -lm -o $@

$(BUILD)/obj/tests/backend/%.o: override CPPFLAGS += $(SUITESPARSE_CFLAGS)
$(BACKEND_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(CPU_LIBS) -lcmocka -ldl -lm -o $@

$(CONFORMANCE): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,tests/support/*.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(call library_from,../../..) -lcmocka -ldl -o $@

# A second prefix, whose CUDA module runs the GPU's kernels on the CPU. See tests/emulator.
EMULATED := $(BUILD)/tests/emulator/lib

$(EMULATED)/$(SONAME): $(BUILD)/lib/$(SONAME)
	install -D $< $@

$(BUILD)/obj/tests/emulator/%.o: override CPPFLAGS += $(if $(HAS_CUDA),-DHAS_NVRTC)
$(EMULATED)/offgrad/cuda.so: $(call objects,tests/emulator/*.c gpu/errors.c) \
    $(if $(HAS_CUDA),$(call objects,gpu/compiler.c)) $(BASE_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(SHARED) $^ $(if $(HAS_CUDA),$(NVRTC_LIBS)) -ldl -o $@

.PHONY: check-races test-programs check-gpu check-emulated
test-programs: all $(LANG_TESTS) $(LANG_TOOLS) $(UNIT_TESTS) $(BACKEND_TESTS) $(CONFORMANCE) \
    $(BUILD)/bench/offgrad-bench $(BENCH_TOOLS)

RUN = OFFGRAD_CACHE_DIR="$(abspath $(BUILD))/tests/code" JOBS=$(JOBS) tests/run.sh

check: test-programs ## the C tests, on the CPU back end
	@OFFGRAD_BACKEND=cpu $(RUN) $(CONFORMANCE) $(LANG_TESTS) $(UNIT_TESTS) $(BACKEND_TESTS)

check-gpu: test-programs ## the conformance suite on the GPU; skipped without one
	@OFFGRAD_BACKEND=cuda $(RUN) $(CONFORMANCE)

check-adjoint: test-programs ## the ODEs' conformance tests with adjoints, on OFFGRAD_BACKEND or the CPU
	@OFFGRAD_BACKEND=$${OFFGRAD_BACKEND:-cpu} OFFGRAD_ODE_GRADIENT=adjoint \
	  $(RUN) $(filter $(BUILD)/tests/conformance/ode/%,$(CONFORMANCE))

# The emulator has no driver to be lost in a fork, and is too slow for many threads.
check-emulated: test-programs $(EMULATED)/$(SONAME) $(EMULATED)/offgrad/cuda.so ## the GPU's kernels, emulated on the CPU and compiled by NVRTC
	@OFFGRAD_BACKEND=cuda OFFGRAD_TEST_REQUIRE_GPU=1 LD_LIBRARY_PATH="$(abspath $(EMULATED))" \
	  $(RUN) $(filter-out %/test_fork %/test_threads %/test_races %/test_resources,$(CONFORMANCE))

# ThreadSanitizer's own mappings collide with the widest randomisation of addresses.
RACES := $(BUILD)/races/tests/conformance/runtime/test_races
check-races: ## eight threads on shared data and plans, under ThreadSanitizer
	@$(MAKE) -s -j$(JOBS) BUILD=$(BUILD)/races CFLAGS="-O0 -g -fsanitize=thread" $(RACES)
	@OFFGRAD_BACKEND=cpu TSAN_OPTIONS=halt_on_error=1 \
	  WRAPPER="$$(setarch -R true 2> /dev/null && echo setarch -R)" $(RUN) $(RACES)

# A folder of tests may have rules of its own, which add targets to CHECKS.
CHECKS := check check-gpu check-emulated check-races
include $(wildcard tests/*/rules.mk)

# A file's tests share their Stan models, so they stay in one process. A build takes up to 2 GB.
PYTEST_JOBS = $(if $(filter 1 2 3,$(JOBS)),$(JOBS),4)

test: ## install what is missing, then run all tests: C, GPU, MPI, Python and Stan
	BUILD=$(BUILD) scripts/install-dependencies.sh test
	$(MAKE) -s -j$(JOBS) test-programs
	$(MAKE) -s $(CHECKS)
	OFFGRAD_PREFIX="$(abspath $(BUILD))" $(VENV)/pytest -n $(PYTEST_JOBS) --dist loadfile tests

SOURCES = $(shell find include src gpu mpi stan-integration ffi/python/offgrad tests bench examples -type f \
    \( -name '*.[ch]' -o -name '*.cuh' -o -name '*.hpp' \))
TIDIED = $(filter-out $(if $(HAS_CUDA),,gpu/%) $(if $(MPI_LIBS),,$(MPI_SOURCES)) \
    $(if $(wildcard /usr/include/cvodes),,bench/peers/cvodes%), \
    $(filter %.c,$(SOURCES)))
PYTHON_INCLUDE = $(shell $(VENV)/python -c "import sysconfig; print(sysconfig.get_path('include'))")

# A second make sees what the first has installed.
lint: ## the layers, clang-format, clang-tidy, warnings as errors, ruff and mypy
	BUILD=$(BUILD) scripts/install-dependencies.sh lint
	$(MAKE) -s linters

.PHONY: linters
linters:
	@scripts/check-layers.sh
	@clang-format --dry-run --Werror $(SOURCES)
	$(MAKE) -s -j$(JOBS) BUILD=$(BUILD)/lint WERROR=-Werror test-programs
	@printf '%s\n' $(TIDIED) | xargs -P $(JOBS) -I FILE \
	  clang-tidy --quiet FILE -- $(LANGUAGE) $(CPU_CFLAGS) $(CUDA_CFLAGS) $(MPI_CFLAGS) \
	  -isystem $(PYTHON_INCLUDE) 2> >(grep -v 'warnings* generated' >&2)
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
linters: SHELL := bash

format: ## apply clang-format and ruff
	@clang-format -i $(SOURCES)
	$(VENV)/ruff format .
