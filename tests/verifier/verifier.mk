# `verifier` loads the real BPF programs. `verifier-deeper` loads those of deeper.bpf.c in their place.

VERIFIER := $(BUILD)/tests/verifier

testable: $(VERIFIER)/verifier $(VERIFIER)/verifier-deeper

$(VERIFIER)/sampler.skel.h: $(VERIFIER)/deeper.bpf.o
	$(BPFTOOL) gen skeleton $< name sampler_bpf > $@

$(VERIFIER)/deeper_program.o: userspace/sampler/program.c $(VERIFIER)/sampler.skel.h \
		$(BUILD)/userspace/sampler/program.o
	$(CC) -isystem $(VERIFIER) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

$(VERIFIER)/verifier: $(VERIFIER)/main.o $(LIBRARY)
$(VERIFIER)/verifier-deeper: $(VERIFIER)/main.o $(VERIFIER)/deeper_program.o $(LIBRARY)
$(VERIFIER)/verifier $(VERIFIER)/verifier-deeper:
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
