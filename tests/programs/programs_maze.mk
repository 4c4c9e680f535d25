# maze-N has N functions. maze-N-fp is the same program with frame pointers.

$(PROGRAMS_DIR)/maze-%.c: tests/programs/maze.py
	@mkdir -p $(@D)
	python3 $< $* > $@

$(PROGRAMS_DIR)/maze-%-fp: $(PROGRAMS_DIR)/maze-%.c $(PROGRAM_HEADERS)
	$(CC) $(PROGRAM_FLAGS) -g0 -fno-omit-frame-pointer -Itests/programs -o $@ $<

$(PROGRAMS_DIR)/maze-%: $(PROGRAMS_DIR)/maze-%.c $(PROGRAM_HEADERS)
	$(CC) $(PROGRAM_FLAGS) -g0 -Itests/programs -o $@ $<

# libmaze-N.so has the same functions, under an entry point named maze_N.
$(PROGRAMS_DIR)/libmaze-%.so: $(PROGRAMS_DIR)/maze-%.c $(PROGRAM_HEADERS)
	$(CC) $(PROGRAM_FLAGS) -g0 -Itests/programs -Dmain=maze_$* -shared -fPIC -Wl,-Bsymbolic -o $@ $<

test-programs: $(PROGRAMS_DIR)/maze-251 \
	$(foreach n,61 67 71 73 79 83,$(PROGRAMS_DIR)/libmaze-$n.so)
