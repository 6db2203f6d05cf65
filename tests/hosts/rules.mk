# The Python package inside JAX, NumPyro, BlackJAX and PyMC, in an environment of their own.

HOSTS := $(BUILD)/hosts/bin
HOSTS_PIP := $(HOSTS)/python -m pip install --quiet --disable-pip-version-check

.PHONY: check-hosts
CHECKS += check-hosts

check-hosts: all ## the Python package inside JAX, NumPyro, BlackJAX and PyMC, beside CmdStan
	@[ -x $(HOSTS)/pip ] || python3 -m venv $(BUILD)/hosts
	@$(HOSTS_PIP) --no-compile pytest pandas jax numpyro blackjax pymc
	@MAKEFLAGS= OFFGRAD_BUILD=$(BUILD) $(HOSTS_PIP) --force-reinstall --no-deps ./ffi/python
	@OFFGRAD_PREFIX="$(abspath $(BUILD))" OFFGRAD_CACHE_DIR="$(abspath $(BUILD))/tests/code" \
	  PYTHONDONTWRITEBYTECODE= $(HOSTS)/pytest tests/hosts
