# The one build. `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/.*OFG_VERSION "\(.*\)"/\1/p' include/offgrad/status.h)
SONAME := liboffgrad.so.0

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iinclude -Isrc
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -pthread -MMD -MP $(CPPFLAGS) $(CFLAGS)
# RUNPATH, not RPATH: it keeps a host's own RPATH, such as conda's, away from our dependencies.
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS) -Wl,--enable-new-dtags

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

# The language and what it stands on, which the command and the language's tests link directly.
LANG_OBJECTS := $(call objects,src/lang/*.c src/core/error.c src/core/memory.c src/core/text.c)
LANG_TESTS := $(patsubst tests/%.c,$(BUILD)/tests/%,$(wildcard tests/lang/test_*.c))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(LANG_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(LANG_OBJECTS) \
    $(call objects,tests/lang/support*.c)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka -ldl -lm -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
