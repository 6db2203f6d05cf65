# The one build. `make help` lists the targets. build/ has the layout of an install prefix.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/.*OFG_VERSION "\(.*\)"/\1/p' include/offgrad/status.h)
SONAME := liboffgrad.so.0
JOBS ?= $(shell nproc)
VENV := $(BUILD)/venv/bin

# The CUDA module is built if a toolkit is found. CUDA_HOME= (empty) leaves it out.
CUDA_HOME ?= $(firstword $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))) \
    $(wildcard /usr/local/cuda))
CUDA_INCLUDE := $(if $(CUDA_HOME),$(wildcard $(CUDA_HOME)/include/nvrtc.h))
CUDA_LIB := $(firstword $(wildcard $(CUDA_HOME)/lib64/libnvrtc.so $(CUDA_HOME)/lib/libnvrtc.so \
    $(CUDA_HOME)/lib/*/libnvrtc.so))
HAS_CUDA := $(and $(CUDA_INCLUDE),$(CUDA_LIB))
CUDA_CFLAGS := $(if $(filter-out /usr,$(CUDA_HOME)),-isystem $(CUDA_HOME)/include)
NVRTC_RPATH ?= $(dir $(CUDA_LIB))
NVRTC_LIBS := -L$(dir $(CUDA_LIB)) -Wl,-rpath,'$(NVRTC_RPATH)' -lnvrtc

BLAS_CFLAGS ?= $(patsubst -I%,-isystem %,$(shell pkg-config --cflags openblas 2> /dev/null))
BLAS_LIBS ?= $(or $(shell pkg-config --libs openblas 2> /dev/null),-lopenblas)

# SuiteSparse is used if its header is found. SUITESPARSE_LIBS= (empty) leaves it out.
SUITESPARSE_INCLUDE ?= $(dir $(firstword $(wildcard $(addsuffix /klu.h, \
    /usr/include/suitesparse /usr/local/include/suitesparse))))
SUITESPARSE_LIBS ?= $(if $(SUITESPARSE_INCLUDE),-lklu -lcamd)
SUITESPARSE_CFLAGS := $(if $(strip $(SUITESPARSE_LIBS)),-DHAS_SUITESPARSE \
    $(addprefix -isystem ,$(SUITESPARSE_INCLUDE)))
CPU_CFLAGS := $(BLAS_CFLAGS) $(SUITESPARSE_CFLAGS)
CPU_LIBS := $(BLAS_LIBS) $(SUITESPARSE_LIBS)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    -Wno-missing-field-initializers $(WERROR)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iinclude -Isrc -Igpu
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fno-semantic-interposition -pthread -MMD -MP \
    $(CPPFLAGS) $(CFLAGS)
# RUNPATH, not RPATH: it keeps a host's own RPATH, such as conda's, away from our dependencies.
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS) -Wl,--enable-new-dtags
SHARED = -shared -Wl,--version-script=src/offgrad.map
# Links against the library, from a program that is $(1) below the prefix.
library_from = -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/$(1)/lib' -loffgrad -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))

KERNELS := $(sort $(wildcard src/*/kernels/* src/compiler/library/* src/stan/torsten/*.stan))
BASE_OBJECTS := $(call objects,src/base/memory.c src/base/text.c)
LANG_SOURCES := $(wildcard src/compiler/job.c src/compiler/*/*.c)
LANG_OBJECTS := $(call objects,$(LANG_SOURCES) src/base/error.c src/base/embedded.c) $(BASE_OBJECTS) \
    $(BUILD)/obj/embedded.o
COMMAND_SOURCES := $(wildcard src/cli/*.c src/stan/*/*.c)
LIBRARY_OBJECTS := $(call objects,$(filter-out $(COMMAND_SOURCES),$(wildcard src/*/*.c src/*/*/*.c))) \
    $(BUILD)/obj/embedded.o
LIBRARY := $(BUILD)/lib/liboffgrad.so
MODULE := $(if $(HAS_CUDA),$(BUILD)/lib/offgrad/cuda.so)
HEADERS := $(addprefix $(BUILD)/,$(wildcard include/*.h include/offgrad/*.h)) \
    $(patsubst stan-integration/%,$(BUILD)/include/offgrad/stan/%,$(wildcard stan-integration/*)) \
    $(addprefix $(BUILD)/include/offgrad/stan/,gp_kernels.stan offgrad_tables.stan)

.PHONY: all help install dist wheel clean demo test check bench scoreboard lint format
all: $(LIBRARY) $(MODULE) $(BUILD)/bin/offgrad $(HEADERS) ## the library, the CUDA module and the command

help: ## this list
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/make \1\t\2/p' $(filter Makefile %.mk,$(MAKEFILE_LIST)) | expand -t 22

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/src/cpu/%.o: override CPPFLAGS += $(CPU_CFLAGS)
$(BUILD)/obj/src/cpu/sparse/%.o: override CPPFLAGS += -ffp-contract=fast
$(BUILD)/obj/gpu/%.o: override CPPFLAGS += $(CUDA_CFLAGS)

$(BUILD)/obj/embedded.o: scripts/embed.sh $(KERNELS)
	@mkdir -p $(@D)
	scripts/embed.sh $(KERNELS) > $(@:.o=.c)
	$(COMPILE) -c $(@:.o=.c) -o $@

$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(SHARED) -Wl,-soname,$(SONAME) -Wl,-rpath,'$$ORIGIN' $^ $(CPU_LIBS) -ldl -lm -o $@

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/lib/offgrad/cuda.so: $(call objects,gpu/*.c) $(BASE_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(SHARED) $^ $(NVRTC_LIBS) -L$(dir $(CUDA_LIB))stubs -lcuda -ldl -o $@

# The command holds the library's code, since it needs the language, which is not exported.
$(BUILD)/bin/offgrad: $(call objects,$(COMMAND_SOURCES)) $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(CPU_LIBS) -ldl -lm -o $@

$(BUILD)/include/offgrad/stan/%: stan-integration/%
	install -D -m 644 $< $@

$(BUILD)/include/offgrad/stan/%: src/compiler/library/%
	install -D -m 644 $< $@

$(BUILD)/include/%: include/%
	install -D -m 644 $< $@

$(BUILD)/bench/offgrad-bench: $(call objects,bench/*.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(call library_from,..) -o $@

$(BUILD)/bench/cvodes: bench/peers/cvodes.c
	@mkdir -p $(@D)
	$(CC) -O3 -march=native $(SUITESPARSE_CFLAGS) $< -lsundials_cvodes -lsundials_nvecserial \
	  -lsundials_sunlinsolklu -lm -o $@

BENCH_TOOLS := $(patsubst bench/tools/%.c,$(BUILD)/bench/offgrad-%,$(wildcard bench/tools/*.c))
$(BENCH_TOOLS): $(BUILD)/bench/offgrad-%: $(BUILD)/obj/bench/tools/%.o \
    $(filter-out %/main.o,$(call objects,bench/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(call library_from,..) -o $@

bench: all $(BUILD)/bench/offgrad-bench $(BENCH_TOOLS) ## time the workloads (or WORKLOADS="name ...") into build/bench.jsonl
	$(BUILD)/bench/offgrad-bench $(WORKLOADS) > $(BUILD)/bench.jsonl

scoreboard: all $(BUILD)/bench/offgrad-bench ## time offgrad and its peers (or PARTS="name ...") into build/scoreboard
	OFFGRAD_PREFIX="$(abspath $(BUILD))" python3 bench/scoreboard.py $(if $(PARTS),--parts $(PARTS))

demo: ## install what is missing, then fit three unchanged programs (or MODELS="name ...") with CmdStan
	BUILD=$(BUILD) scripts/install-dependencies.sh demo
	$(MAKE) -s -j$(JOBS) all
	OFFGRAD_PREFIX="$(abspath $(BUILD))" python3 examples/demo.py $(MODELS)

install: all ## install under PREFIX (/usr/local), with a pkg-config file
	install -d "$(DESTDIR)$(PREFIX)/lib/pkgconfig"
	for file in $(patsubst $(BUILD)/%,%,$(HEADERS)); do \
	  install -D -m 644 $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	for file in bin/offgrad lib/$(SONAME) $(patsubst $(BUILD)/%,%,$(MODULE)); do \
	  install -D $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	ln -sf $(SONAME) "$(DESTDIR)$(PREFIX)/lib/liboffgrad.so"
	sed 's/@VERSION@/$(VERSION)/' src/offgrad.pc.in > "$(DESTDIR)$(PREFIX)/lib/pkgconfig/offgrad.pc"

dist: ## build the Python wheel and sdist into build/dist
	BUILD=$(BUILD) scripts/install-dependencies.sh dist
	$(VENV)/python -m build --outdir $(BUILD)/dist ffi/python

wheel: ## build the manylinux wheel, which brings its OpenBLAS, into build/dist
	BUILD=$(BUILD) scripts/install-dependencies.sh dist
	$(VENV)/python scripts/manylinux.py $(BUILD)/manylinux $(BUILD)/dist

clean: ## remove the build directory
	rm -rf $(BUILD)

include tests/rules.mk mpi/rules.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
