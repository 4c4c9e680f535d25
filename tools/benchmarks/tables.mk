$(BUILD)/table_costs: $(BUILD)/tools/benchmarks/table_costs.o $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
