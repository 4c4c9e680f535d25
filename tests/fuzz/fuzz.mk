# Each tests/fuzz/NAME.c is a libFuzzer target, which tools/fuzz builds in a tree of its own.
#
# Its seeds come from tests/fuzz/NAME.seeds, a shell script that is run with `bash -eu` in the
# empty seed folder, and fills it from the project's fixtures. $ROOT is the checkout and $BUILD the
# ordinary build; `make -C "$ROOT" ...` builds what it needs.

FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize-recover=all
FUZZ_OBJECTS := $(OBJECTS:$(BUILD)/%=$(FUZZ_BUILD)/%)

.PHONY: fuzzers
fuzzers: $(patsubst tests/fuzz/%.c,$(FUZZ_BUILD)/%.fuzzer,$(wildcard tests/fuzz/*.c))

# libFuzzer declares no prototype for a target's entry point, so warnings are left to the others.
FUZZ_COMPILE = $(CLANG) $(ALL_CPPFLAGS) -std=gnu11 $(FUZZ_CFLAGS) -MD -MP -c -o $@ $<

$(FUZZ_BUILD)/%.o: %.c | $(PROTO_SOURCES) $(SKELETONS)
	@mkdir -p $(@D)
	$(FUZZ_COMPILE)

$(FUZZ_BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	$(FUZZ_COMPILE)

$(FUZZ_BUILD)/libunspool.a: $(FUZZ_OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

$(FUZZ_BUILD)/%.fuzzer: $(FUZZ_BUILD)/tests/fuzz/%.o $(FUZZ_BUILD)/libunspool.a
	$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer -fuse-ld=lld-$(llvm) -o $@ $^ $(LIBS)
