# The frame-pointer baseline of `tools/bench walk`. The general rule builds its BPF object.

$(BUILD)/tools/benchmarks/frame_pointers/baseline: $(BUILD)/tools/benchmarks/frame_pointers/baseline.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(LIBS)

# For `tools/bench scale`.
$(BUILD)/tools/benchmarks/replay: $(BUILD)/tools/benchmarks/replay.o $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
