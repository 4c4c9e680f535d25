# The oracle, which docs/internals/unwinding.md describes.

ORACLE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/oracle/*.c))

test-programs: $(BUILD)/oracle

# At an address that no subject has: see mirror.h.
$(BUILD)/oracle: $(ORACLE_OBJECTS) $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -no-pie -Wl,-Ttext-segment=0x70000000 -o $@ $^ $(LIBS)
