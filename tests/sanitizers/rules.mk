# The C tests under AddressSanitizer and UndefinedBehaviorSanitizer, with the kernels that they
# compile at run time.

SANITIZE := -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED := $(BUILD)/sanitized
ALL_SANITIZED = $(patsubst $(BUILD)/%,$(SANITIZED)/%, \
    $(CONFORMANCE) $(LANG_TESTS) $(UNIT_TESTS) $(BACKEND_TESTS))
SLOW_WHEN_SANITIZED := $(addprefix faults/test_,blas endurance footprint) compiler/test_limits \
    conformance/gp/test_series \
    $(addprefix conformance/runtime/test_,memory published races requests resources) \
    $(addprefix conformance/ode/test_,conditions defaults doses invariance large large_adjoint large_costs \
      large_events large_heat large_stencils large_stiff mass members single start_and_outputs stiff studies switches tables test_set)

.PHONY: check-sanitized check-sanitized-all
CHECKS += check-sanitized

check-sanitized: ## the C tests and their kernels under ASan and UBSan, but for the slowest
check-sanitized: CHOSEN = $(filter-out $(SLOW_WHEN_SANITIZED:%=$(SANITIZED)/tests/%),$(ALL_SANITIZED))
check-sanitized-all: ## the same, with the slowest
check-sanitized-all: CHOSEN = $(ALL_SANITIZED)
# As ThreadSanitizer's, the mappings collide with the widest randomisation of addresses.
check-sanitized check-sanitized-all:
	@$(MAKE) -s -j$(JOBS) BUILD=$(SANITIZED) CFLAGS="$(SANITIZE)" $(CHOSEN)
	@OFFGRAD_BACKEND=cpu OFFGRAD_CC=tests/sanitizers/cc \
	  ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	  WRAPPER="$$(setarch -R true 2> /dev/null && echo setarch -R)" $(RUN) $(CHOSEN)
