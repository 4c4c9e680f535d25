# Stacks.java and its native methods, in one folder. The JNI headers suit both architectures.

JAVA_HOME_DIR := $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))

test-programs: $(if $(JAVA_HOME_DIR),$(addprefix $(PROGRAMS_DIR)/java/,Stacks.class libstacks.so))

$(PROGRAMS_DIR)/java/Stacks.class: tests/programs/java/Stacks.java
	javac --release 8 -Xlint:-options -encoding UTF-8 -d $(@D) $<

$(PROGRAMS_DIR)/java/libstacks.so: tests/programs/java/stacks.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -Wno-unused-parameter -shared -fPIC -I$(JAVA_HOME_DIR)/include \
		-I$(JAVA_HOME_DIR)/include/linux -o $@ $<
