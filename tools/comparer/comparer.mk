# Compares a file's unwind table with readelf's rows, for tools/census.

$(BUILD)/compare-table: $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/comparer/*.c)) $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

test-programs: $(BUILD)/compare-table
