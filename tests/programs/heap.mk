# A program that counts its own bytes, with each allocator: tests/live/test_heap.py.

LEDGER := $(BUILD)/tests/programs/ledger
LEDGER_LIBS_tcmalloc := -l:libtcmalloc_minimal.so.4
LEDGER_LIBS_mimalloc := -l:$(mimalloc_library)
LEDGER_LIBS_jemalloc-inside := -l:libjemalloc_pic.a

test-programs: $(LEDGER) $(BUILD)/tests/programs/family
test-programs: $(if $(SYSROOT),,$(addprefix $(LEDGER)-,tcmalloc mimalloc jemalloc-inside musl))

$(LEDGER).o: tests/programs/heap/ledger.c
	@mkdir -p $(@D)
	$(CXX) $(PROGRAM_FLAGS) -fno-builtin -x c++ -c -o $@ $<

$(LEDGER): $(LEDGER).o
	$(CXX) $(PROGRAM_FLAGS) -o $@ $<

$(LEDGER)-tcmalloc $(LEDGER)-mimalloc $(LEDGER)-jemalloc-inside: $(LEDGER)-%: $(LEDGER).o
	$(CXX) $(PROGRAM_FLAGS) -o $@ $< $(LEDGER_LIBS_$*)

$(BUILD)/tests/programs/family: tests/programs/heap/family.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -fno-builtin -o $@ $<

$(LEDGER)-musl: tests/programs/heap/ledger.c
	@mkdir -p $(@D)
	musl-gcc $(PROGRAM_FLAGS) -fno-builtin -static -o $@ $<
