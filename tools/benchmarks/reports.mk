$(BUILD)/make_capture: $(BUILD)/tools/benchmarks/make_capture.o $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
