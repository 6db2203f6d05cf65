# liboffgrad-mpi, its tests and its benchmark, which are built if MPI is found. The Makefile
# includes this. MPI_LIBS= (empty) leaves them out.

MPI_PACKAGE ?= $(firstword $(foreach name,mpi-c ompi-c mpich, \
    $(shell pkg-config --exists $(name) 2> /dev/null && echo $(name))))
MPI_CFLAGS ?= $(if $(MPI_PACKAGE),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI_PACKAGE))))
MPI_LIBS ?= $(if $(MPI_PACKAGE),$(shell pkg-config --libs $(MPI_PACKAGE)))
MPI_SONAME := liboffgrad-mpi.so.0
MPI_LIBRARY := $(BUILD)/lib/liboffgrad-mpi.so
MPI_TESTS := $(call programs,tests/mpi/test_*.c)
MPI_BENCH := $(BUILD)/bench/offgrad-mpi-bench
MPI_PROGRAMS := $(MPI_TESTS) $(MPI_BENCH) $(EMULATED)/$(SONAME) $(EMULATED)/offgrad/cuda.so
MPI_SOURCES := mpi/% tests/mpi/% bench/mpi/% examples/mpi_%

.PHONY: install-mpi test-mpi bench-mpi has-mpi

ifneq ($(strip $(MPI_LIBS)),)
all: $(MPI_LIBRARY)
install: install-mpi
test-programs: $(MPI_PROGRAMS)
has-mpi:
else
has-mpi:
	@echo "pkg-config finds no MPI. Install OpenMPI, or set MPI_CFLAGS and MPI_LIBS." >&2; exit 1
endif

$(foreach pattern,$(MPI_SOURCES),$(BUILD)/obj/$(pattern).o): override CPPFLAGS += $(MPI_CFLAGS)

$(BUILD)/lib/$(MPI_SONAME): $(call objects,mpi/*.c) $(LIBRARY)
	$(LINK) $(SHARED) -Wl,-soname,$(MPI_SONAME) -Wl,-rpath,'$$ORIGIN' $(filter %.o,$^) \
	  -L$(BUILD)/lib -loffgrad $(MPI_LIBS) -lm -o $@

$(MPI_LIBRARY): $(BUILD)/lib/$(MPI_SONAME)
	ln -sf $(MPI_SONAME) $@

install-mpi: $(MPI_LIBRARY)
	install -D $(BUILD)/lib/$(MPI_SONAME) "$(DESTDIR)$(PREFIX)/lib/$(MPI_SONAME)"
	ln -sf $(MPI_SONAME) "$(DESTDIR)$(PREFIX)/lib/liboffgrad-mpi.so"
	install -d "$(DESTDIR)$(PREFIX)/lib/pkgconfig"
	sed 's/@VERSION@/$(VERSION)/' mpi/offgrad-mpi.pc.in \
	  > "$(DESTDIR)$(PREFIX)/lib/pkgconfig/offgrad-mpi.pc"

$(MPI_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,tests/mpi/support*.c) $(MPI_LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) -loffgrad-mpi $(call library_from,../..) $(MPI_LIBS) -o $@

$(BUILD)/tests/mpi/test_allocation: $(call objects,tests/faults/allocator.c)

$(MPI_BENCH): $(call objects,bench/mpi/*.c bench/inputs.c bench/timing.c) $(MPI_LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) -loffgrad-mpi $(call library_from,..) $(MPI_LIBS) -o $@

bench-mpi: has-mpi all $(MPI_BENCH) ## time map-rect and a sharded ensemble on all cores (or RANKS=n)
	OFFGRAD_BACKEND=$${OFFGRAD_BACKEND:-cpu} mpirun $(if $(RANKS),-n $(RANKS)) $(MPI_BENCH)

test-mpi: ## install what is missing, then run the MPI tests, in C and through CmdStan
	BUILD=$(BUILD) scripts/install-dependencies.sh test
	$(MAKE) -s -j$(JOBS) has-mpi all $(MPI_PROGRAMS)
	OFFGRAD_PREFIX="$(abspath $(BUILD))" $(VENV)/pytest tests/mpi
