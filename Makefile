# `make` builds $(BUILD)/unspool and installs nothing. `tools/setup` installs what it needs.

VERSION := 0.3.0
BUILD ?= build
-include tools/releases/$(shell . /etc/os-release; echo $${VERSION_CODENAME:-other})
CLANG ?= $(firstword $(shell command -v clang-$(llvm)) clang)
LLVM_STRIP ?= $(firstword $(shell command -v llvm-strip-$(llvm)) llvm-strip)
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

# For a cross build: a folder that holds the other architecture's libraries.
ifdef SYSROOT
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(ARCH)-linux-gnu/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
	$(PKG_CONFIG)
endif

PACKAGES := glib-2.0 libbpf libelf libdw libprotobuf-c libisal libzstd liblzma libxxhash json-c
PACKAGES += libseccomp libcap ncursesw

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
# Warnings stop the build only with the compiler that CI uses: a newer one may know new ones.
WERROR ?= $(if $(filter 12,$(shell $(CC) -dumpversion)),-Werror)
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wmissing-prototypes
ALL_CPPFLAGS := -I. -Iuserspace -isystem $(BUILD)/generated -D_GNU_SOURCE \
	-DUNSPOOL_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null)) $(CPPFLAGS)
ALL_CFLAGS := $(SYSROOT:%=--sysroot=%) -std=gnu11 -pthread $(WARNINGS) $(CFLAGS)
LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -liberty -lZydis -lm
BPF_CFLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra $(WERROR) -I. \
	-DUNSPOOL_ARCH_$(ARCH) -ffreestanding \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)

SOURCES := $(wildcard tables/*.c tables/*/*.c tables/*/*/*.c userspace/*/*.c userspace/*/*/*.c)
PROTOS := $(wildcard userspace/*/*.proto userspace/*/*/*.proto)
PROTO_SOURCES := $(PROTOS:userspace/%.proto=$(BUILD)/generated/%.pb-c.c)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))
MAIN := $(BUILD)/userspace/cli/main.o
OBJECTS := $(filter-out $(MAIN),$(SOURCES:%.c=$(BUILD)/%.o)) $(PROTO_SOURCES:.c=.o)
# Everything but main(), for the program, the tests and the tools.
LIBRARY := $(BUILD)/libunspool.a

.PHONY: all objects clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/unspool
objects: $(MAIN) $(OBJECTS)

$(BUILD)/unspool: $(MAIN) $(OBJECTS)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(LIBRARY): $(OBJECTS)
	$(RM) $@
	$(AR) rcsT $@ $^

# The version and the flags are in this file.
$(BUILD)/%.o: %.c Makefile | $(PROTO_SOURCES) $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

# The assembler embeds the page, so the compiler cannot list it as a dependency.
$(BUILD)/userspace/report/formats/html.o: $(wildcard userspace/report/page/*)

$(BUILD)/requirements-met: tools/libraries.txt
	@CC='$(CC) $(SYSROOT:%=--sysroot=%) $(CPPFLAGS)' CLANG='$(CLANG)' LLVM_STRIP='$(LLVM_STRIP)' \
		BPFTOOL='$(BPFTOOL)' PKG_CONFIG='$(PKG_CONFIG)' tools/requirements
	@mkdir -p $(@D) && touch $@

$(BUILD)/generated/%.pb-c.c: userspace/%.proto | $(BUILD)/requirements-met
	@mkdir -p $(@D)
	protoc -Iuserspace --c_out=$(BUILD)/generated $<

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c | $(PROTO_SOURCES)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -w -c -o $@ $<

$(BUILD)/%.bpf.o: %.bpf.c | $(BUILD)/requirements-met
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<
	$(LLVM_STRIP) -g $@

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	$(RM) -r $(BUILD)

include $(wildcard tests/*.mk tests/*/*.mk tools/*.mk tools/*/*.mk)
-include $(shell find $(BUILD) -maxdepth 5 -name '*.d' -type f 2>/dev/null)
