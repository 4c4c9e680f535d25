# shapes.c and gauntlet.c, as other linkers, C libraries and options build them.

SHAPES_FLAGS_aarch64 := -mbranch-protection=standard
SHAPES_FLAGS := $(SHAPES_FLAGS_$(ARCH))
$(BUILD)/tests/programs/shapes: PROGRAM_FLAGS += $(SHAPES_FLAGS)

SHAPES_static := -static
SHAPES_no_pie := -no-pie
SHAPES_segments := -Wl,--section-start=far_text=0x800000
SHAPES_debug_frame := -fno-asynchronous-unwind-tables -fno-unwind-tables
SHAPES_no_cfi := $(SHAPES_debug_frame) -g0
SHAPES_vast := $(SHAPES_no_cfi) tests/programs/ballast.s
SHAPES_ibt := -fcf-protection=full -Wl,-z,ibtplt
SHAPES_lld := -fuse-ld=lld -B/usr/lib/llvm-$(llvm)/bin
SHAPES_mold := -fuse-ld=mold
SHAPES_NAMES := static no_pie segments debug_frame no_cfi vast
ifeq ($(ARCH),x86_64)
SHAPES_NAMES += ibt $(if $(shell command -v ld.lld-$(llvm)),lld) $(if $(shell command -v mold),mold)
test-programs: $(if $(shell command -v musl-gcc),$(BUILD)/tests/programs/gauntlet_musl \
	$(BUILD)/tests/programs/gauntlet_vast)
endif

test-programs: $(SHAPES_NAMES:%=$(BUILD)/tests/programs/shapes_%)

$(BUILD)/tests/programs/shapes_%: tests/programs/shapes.c tests/programs/spin.h
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) $(SHAPES_FLAGS) -o $@ $< $(SHAPES_$*)

$(BUILD)/tests/programs/gauntlet_musl: tests/programs/gauntlet.c tests/programs/spin.h
	@mkdir -p $(@D)
	musl-gcc $(PROGRAM_FLAGS) -static -o $@ $<

$(BUILD)/tests/programs/shapes_vast: tests/programs/ballast.s
$(BUILD)/tests/programs/gauntlet_vast: tests/programs/gauntlet.c tests/programs/spin.h \
	tests/programs/ballast.s
	@mkdir -p $(@D)
	musl-gcc $(PROGRAM_FLAGS) -static -o $@ $< $(SHAPES_vast)
