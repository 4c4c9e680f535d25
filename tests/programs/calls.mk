# Functions that are hard to count: tests/live/test_probes.py.

test-programs: $(BUILD)/tests/programs/calls $(if $(shell command -v go),$(BUILD)/tests/programs/gocalls)

$(BUILD)/tests/programs/libcalls.so: $(addprefix tests/programs/calls/,library.c twin.c $(ARCH).S versions)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -o $@ $(filter %.c %.S,$^) \
		-Wl,--version-script=tests/programs/calls/versions,-soname=libcalls.so

$(BUILD)/tests/programs/calls: tests/programs/calls/main.c $(BUILD)/tests/programs/libcalls.so
	$(CC) $(PROGRAM_FLAGS) -fno-builtin -o $@ $^ '-Wl,-rpath,$$ORIGIN'

$(BUILD)/tests/programs/gocalls: tests/programs/calls/main.go
	CGO_ENABLED=0 GOARCH=$(GO_ARCH_$(ARCH)) $(GO) build -o $@ $<

# A cross build's root has no <sys/sdt.h>.
test-programs: $(if $(SYSROOT),,$(BUILD)/tests/programs/marked)
$(BUILD)/tests/programs/marked: tests/programs/calls/marked.cc
	$(CXX) $(PROGRAM_FLAGS) -o $@ $<
