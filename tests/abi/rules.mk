# The pinned ABI. docs/compatibility.md says what may change.

.PHONY: check-abi abi-baseline
CHECKS += check-abi

check-abi: all ## compare the exports, types and constants with the baseline
	@CC="$(CC)" python3 tests/abi/abi.py check $(BUILD)

abi-baseline: all ## renew the baseline after the ABI has grown; it refuses a break
	@CC="$(CC)" python3 tests/abi/abi.py renew $(BUILD)
