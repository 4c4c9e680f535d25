# Programs that publish a context: one for each way of reaching OpenTelemetry's thread-local, and Go's.

CONTEXT_DIR := $(BUILD)/tests/programs
CONTEXT_descriptor := $(if $(filter x86_64,$(ARCH)),-mtls-dialect=gnu2)
CONTEXT_general := $(if $(filter aarch64,$(ARCH)),-mtls-dialect=trad)
CONTEXT_initial := -ftls-model=initial-exec
# Too large for the room that glibc keeps beside the thread pointer.
CONTEXT_large := $(CONTEXT_descriptor) -DPADDING_BYTES=65536
CONTEXT_symbolic := $(CONTEXT_general) -fvisibility=protected

test-programs: $(CONTEXT_DIR)/emitter $(CONTEXT_DIR)/emitter_with_a_long_name \
	$(patsubst %,$(CONTEXT_DIR)/context_%.so,descriptor general initial large symbolic)

$(CONTEXT_DIR)/context_%.so: tests/programs/context/attach.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC $(CONTEXT_$*) -o $@ $<

$(CONTEXT_DIR)/emitter: tests/programs/context/emitter.c tests/programs/spin.h
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $<

# This one has the thread-local itself.
$(CONTEXT_DIR)/emitter_with_a_long_name: $(wildcard tests/programs/context/*) tests/programs/spin.h
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -DALIGNMENT=64 -Wl,--export-dynamic-symbol=otel_thread_ctx_v1 \
		-o $@ $(filter %.c,$^)

ifneq ($(shell command -v go),)
test-programs: $(CONTEXT_DIR)/golabels $(CONTEXT_DIR)/golabels_cgo
endif

GO_LABELS = cd tests/programs/golabels && CC=$(CC) GOARCH=$(GO_ARCH_$(ARCH)) \
	CGO_ENABLED=$(1) $(GO) build -buildvcs=false -ldflags='-s -w' -o $(abspath $@)

$(CONTEXT_DIR)/golabels: $(wildcard tests/programs/golabels/*)
	$(call GO_LABELS,0)

$(CONTEXT_DIR)/golabels_cgo: $(wildcard tests/programs/golabels/*)
	$(call GO_LABELS,1)
