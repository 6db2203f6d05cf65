# The CUDA module and its kernels against CUDA 12.0, the oldest that offgrad supports.

CUDA12 := $(BUILD)/cuda12
CUDA12_COLLECT := $(BUILD)/tests/emulator/bin/collect
CUDA12_COMPILE := tests/cuda12/compile

.PHONY: check-cuda12
CHECKS += check-cuda12

$(CUDA12)/toolkit/lib/libnvrtc.so: tests/cuda12/toolkit.sh
	@BUILD=$(BUILD) scripts/install-dependencies.sh test
	CC="$(CC)" $< $(VENV)/python $(CUDA12)/toolkit
	@touch $@

# From this directory, the library's code finds the emulator.
$(CUDA12_COLLECT): $(LIBRARY_OBJECTS) \
    $(call objects,tests/cuda12/collect.c tests/faults/specimen.c tests/support/*.c)
	@mkdir -p $(@D)
	$(LINK) -Wl,--wrap=code_kernel,--wrap=code_plain_kernel,--wrap=channel_launch $^ \
	  $(CPU_LIBS) -lcmocka -ldl -lm -o $@

$(BUILD)/$(CUDA12_COMPILE): $(BASE_OBJECTS) \
    $(call objects,$(CUDA12_COMPILE).c gpu/compiler.c src/base/error.c)
	@mkdir -p $(@D)
	$(LINK) $^ $(NVRTC_LIBS) -ldl -o $@

check-cuda12: ## compile the CUDA module and its kernels with CUDA 12, from sm_70
ifeq ($(shell uname -m),x86_64)
check-cuda12: $(CUDA12)/toolkit/lib/libnvrtc.so $(CUDA12_COLLECT) $(EMULATED)/offgrad/cuda.so
	@$(MAKE) -s -j$(JOBS) BUILD=$(CUDA12) CUDA_HOME="$(abspath $(CUDA12))/toolkit" WERROR=-Werror \
	  $(CUDA12)/lib/offgrad/cuda.so $(CUDA12)/$(CUDA12_COMPILE)
	@OFFGRAD_CACHE_DIR="$(abspath $(BUILD))/tests/code" JOBS=$(JOBS) \
	  tests/cuda12/check.sh $(CUDA12_COLLECT) $(CUDA12)/$(CUDA12_COMPILE)
else
check-cuda12:
	@echo "skipped CUDA 12, whose wheels are for x86-64"
endif
