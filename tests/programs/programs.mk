# `make test-programs` builds each NAME.c and NAME.cc here as $(BUILD)/tests/programs/NAME, and each
# libNAME.c as libNAME.so, the way that distributions build: optimized, with no frame pointers.
#
# A comment line in a source gives it flags of its own, which come last:
#     /* flags: -static -lm */
# A NAME_x86_64 or NAME_aarch64 is built for that architecture only. Anything else takes a rule in
# another .mk file here, which adds its target to `test-programs`.

PROGRAMS_DIR := $(BUILD)/tests/programs
PROGRAM_FLAGS := -O2 -g -fomit-frame-pointer -pthread -D_GNU_SOURCE -Wall -Wextra -Werror
PROGRAM_HEADERS := $(wildcard tests/programs/*.h)
PROGRAM_NAMES := $(basename $(notdir $(wildcard tests/programs/*.c tests/programs/*.cc)))
PROGRAM_NAMES := $(filter-out $(filter-out %_$(ARCH),%_x86_64 %_aarch64),$(PROGRAM_NAMES))
own_flags = $(shell sed -n 's|^/\* flags: \(.*\) \*/$$|\1|p' $<)

.PHONY: test-programs
test-programs: $(addprefix $(PROGRAMS_DIR)/,$(patsubst lib%,lib%.so,$(PROGRAM_NAMES)))

$(PROGRAMS_DIR)/lib%.so: tests/programs/lib%.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -o $@ $< $(own_flags)

$(PROGRAMS_DIR)/%: tests/programs/%.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $< $(own_flags)

$(PROGRAMS_DIR)/%: tests/programs/%.cc $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(PROGRAM_FLAGS) -o $@ $< $(own_flags)
