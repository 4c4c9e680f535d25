# `make install`, `make uninstall` and `make deb`.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
# The agent looks here, whatever the prefix.
AGENT_CONFIG := $(DESTDIR)/etc/unspool/agent.conf
MAINTAINER ?= The unspool authors <nobody@example.org>
RELEASE_DATE = $(shell git log -1 --format=%cD 2>/dev/null || date -R)

PACKAGING := tools/packaging
MANUAL_FILES := $(wildcard docs/*.* docs/*/*)
MANUALS := $(patsubst $(PACKAGING)/man/%.scd,$(BUILD)/man/%.1,$(wildcard $(PACKAGING)/man/*.scd))

.PHONY: man install uninstall deb

man: $(MANUALS)

$(BUILD)/man/%.1: $(PACKAGING)/man/%.scd $(PACKAGING)/manual.awk $(BUILD)/unspool
	@mkdir -p $(@D)
	LC_ALL=C.UTF-8 $(BUILD)/$(subst -, ,$*) --help > $(@:.1=.help)
	awk -v page=$* -v version=$(VERSION) -f $(PACKAGING)/manual.awk $(@:.1=.help) $< > $(@:.1=.scd)
	scdoc < $(@:.1=.scd) > $@

# $(call install_shared,DATA FOLDER,UNIT FOLDER,PROGRAM FOLDER AT RUN TIME): what a bundle has too.
define install_shared
install -D -m 644 -t $1/doc/unspool *.md $(PACKAGING)/kubernetes.yaml
for file in $(MANUAL_FILES); do install -D -m 644 $$file $1/doc/unspool/$$file; done
install -D -m 644 $(PACKAGING)/unspool.bash $1/bash-completion/completions/unspool
sed 's|@BINDIR@|$3|' $(PACKAGING)/unspool.service.in | install -D -m 644 /dev/stdin $2/unspool.service
endef

install: all man
	install -D $(BUILD)/unspool $(DESTDIR)$(BINDIR)/unspool
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/man/man1 $(MANUALS)
	$(call install_shared,$(DESTDIR)$(DATADIR),$(DESTDIR)$(UNITDIR),$(BINDIR))
	test -e $(AGENT_CONFIG) || install -D -m 644 $(PACKAGING)/agent.conf $(AGENT_CONFIG)

# The configuration and the agent's captures stay.
uninstall:
	$(RM) $(DESTDIR)$(BINDIR)/unspool $(DESTDIR)$(UNITDIR)/unspool.service \
		$(DESTDIR)$(DATADIR)/bash-completion/completions/unspool \
		$(addprefix $(DESTDIR)$(DATADIR)/man/man1/,$(notdir $(MANUALS)))
	$(RM) -r $(DESTDIR)$(DATADIR)/doc/unspool

# debhelper packs the program that this tree built and tested; it does not compile a second one.
deb: all man
	$(RM) -r $(BUILD)/deb
	mkdir -p $(BUILD)/deb/source
	cp -r $(PACKAGING)/debian $(BUILD)/deb/source
	cp LICENSE $(BUILD)/deb/source/debian/copyright
	sed -i 's|@VERSION@|$(VERSION)|; s|@MAINTAINER@|$(MAINTAINER)|; s|@DATE@|$(RELEASE_DATE)|' \
		$(BUILD)/deb/source/debian/changelog $(BUILD)/deb/source/debian/control
	cd $(BUILD)/deb/source && CHECKOUT=$(CURDIR) BUILD=$(BUILD) MAKEFLAGS= \
		dpkg-buildpackage --build=binary --no-sign
