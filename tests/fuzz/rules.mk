# The fuzzer. clang builds the language and the command again, with sanitizers.

FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 15
FUZZED := $(LANG_SOURCES) $(wildcard src/stan/*/*.c) tests/fuzz/fuzz_model.c

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D)
	clang $(LANGUAGE) -MMD -MP -O1 -g -fsanitize=fuzzer-no-link,address,undefined \
	  -fno-sanitize-recover=all -DLANG_WORK_DIVISOR=64 -c $< -o $@

$(FUZZ)/fuzz_model: $(FUZZED:%.c=$(BUILD)/obj/fuzz/%.o) \
    $(filter-out $(call objects,$(FUZZED)),$(LIBRARY_OBJECTS))
	@mkdir -p $(@D)
	clang -pthread -fsanitize=fuzzer,address,undefined $^ $(CPU_LIBS) -ldl -lm -o $@

.PHONY: check-fuzz
CHECKS += check-fuzz
check-fuzz: ## fuzz the compiler and `offgrad stan` for FUZZ_SECONDS (15)
	@$(MAKE) -s -j$(JOBS) $(FUZZ)/fuzz_model
	@tests/fuzz/run.sh $(FUZZ) $(FUZZ_SECONDS)
