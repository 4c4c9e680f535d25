# clang-tidy, for tools/lint. A stamp records that a file passed with the headers as they were.
# The programs that the tests profile misbehave on purpose, and are left to the compiler.

TIDY_SOURCES := $(filter-out tests/programs/%,$(filter %.c,$(TIDY_FILES)))

.PHONY: tidy
tidy: $(TIDY_SOURCES:%.c=$(BUILD)/tidy/%.passed)

TIDY_FLAGS = $(ALL_CPPFLAGS) -std=gnu11 -Wall -Wextra
$(BUILD)/tidy/%.bpf.passed: TIDY_FLAGS = $(BPF_CFLAGS)

$(BUILD)/tidy/%.passed: %.c .clang-tidy | $(PROTO_SOURCES) $(SKELETONS)
	@mkdir -p $(@D)
	$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.passed=.d) $<
	clang-tidy-16 --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	touch $@
