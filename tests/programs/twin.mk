# twin.c in its two versions, each as a program, a static program and a library.

TWIN_FRAME_BYTES_a := 200
TWIN_FRAME_BYTES_b := 400
TWIN_COMPILE = mkdir -p $(@D) && $(CC) $(PROGRAM_FLAGS) -D'TWIN(name)=name\#\#_$*' \
	-DFRAME_BYTES=$(TWIN_FRAME_BYTES_$*) -Wl,--build-id=0x7477696e7477696e7477696e7477696e7477696e \
	-o $@ $<
twins = $(foreach twin,a b,$(BUILD)/tests/programs/$(subst %,$(twin),$1))

test-programs: $(call twins,twin_%) $(call twins,static_twin_%) $(call twins,libtwin_%.so)

$(call twins,twin_%): $(BUILD)/tests/programs/twin_%: tests/programs/twin.c
	$(TWIN_COMPILE)

$(call twins,static_twin_%): $(BUILD)/tests/programs/static_twin_%: tests/programs/twin.c
	$(TWIN_COMPILE) -static

$(call twins,libtwin_%.so): $(BUILD)/tests/programs/libtwin_%.so: tests/programs/twin.c
	$(TWIN_COMPILE) -shared -fPIC
