# The fuzzer: all that it reaches is built again by clang, with sanitizers, in a folder of its own.

FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 15
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
    -DLANG_WORK_DIVISOR=64

$(BUILD)/fuzz_model: $(call objects,tests/fuzz/fuzz_model.c) $(LIBRARY_OBJECTS) \
    $(call objects,$(patsubst %,src/cli/%.c,binding fingerprints forms header model signature suggest))
	$(LINK) -fsanitize=fuzzer $^ $(BLAS_LIBS) -ldl -lm -o $@

.PHONY: check-fuzz
CHECKS += check-fuzz
check-fuzz: ## fuzz the compiler and `offgrad stan` for FUZZ_SECONDS (15)
	@$(MAKE) -s -j$(JOBS) BUILD=$(FUZZ) CC=clang CFLAGS="$(FUZZ_CFLAGS)" $(FUZZ)/fuzz_model
	@tests/fuzz/run.sh $(FUZZ) $(FUZZ_SECONDS)
