# `make sanitized` links unspool itself from the fuzzers' objects, which have ASan and UBSan.

.PHONY: sanitized
sanitized: $(FUZZ_BUILD)/unspool

$(FUZZ_BUILD)/unspool: $(FUZZ_BUILD)/userspace/cli/main.o $(FUZZ_BUILD)/tests/sanitized/limits.o \
		$(FUZZ_OBJECTS)
	$(CLANG) $(FUZZ_CFLAGS) -fuse-ld=lld-$(llvm) -Wl,--wrap=setrlimit -o $@ $^ $(LIBS)
