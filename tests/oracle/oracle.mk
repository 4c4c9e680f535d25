# The oracle, and its C subject without unwind tables. docs/unwinding.md describes them.

ORACLE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/oracle/*.c))

test-programs: $(BUILD)/oracle

$(BUILD)/oracle: $(ORACLE_OBJECTS) $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
