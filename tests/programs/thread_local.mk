# One library for each way of reaching a thread-local, for tests/unit/thread_local.c.

THREAD_LOCAL_general := -ftls-model=global-dynamic
THREAD_LOCAL_local := -ftls-model=local-dynamic
THREAD_LOCAL_initial := -ftls-model=initial-exec
THREAD_LOCAL_descriptor := $(if $(filter x86_64,$(ARCH)),-mtls-dialect=gnu2)
# Too large for the room that glibc keeps beside the thread pointer.
THREAD_LOCAL_large_descriptor := $(THREAD_LOCAL_descriptor) -DPADDING_BYTES=65536

test-programs $(BUILD)/unit-tests: | $(patsubst %,$(BUILD)/tests/programs/thread_local_%.so, \
	general local initial descriptor large_descriptor)

# Like any runtime it needs the C library, which tells the form of the blocks.
$(BUILD)/tests/programs/thread_local_%.so: tests/programs/thread_local/library.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -Wl,--no-as-needed $(THREAD_LOCAL_$*) -o $@ $<
