# `make bundle` and `make image`: the program with all that it loads, for any distribution.

BUNDLE_NAME := unspool-$(VERSION)-$(ARCH)
BUNDLE := $(BUILD)/bundle/$(BUNDLE_NAME)
# Where the unit expects the bundle, and where the image has it.
BUNDLE_HOME := /opt/unspool
IMAGE_ROOT := $(BUILD)/image/root
TERMINALS := $(foreach part,lib share,$(addprefix /usr/$(part)/terminfo/x/,xterm xterm-256color))
PACK = tar --create --sort=name --owner=0 --group=0 --numeric-owner --mode=go=u,go-w \
	--mtime='$(RELEASE_DATE)'

.PHONY: bundle image
bundle: $(BUILD)/$(BUNDLE_NAME).tar.gz
image: $(BUILD)/$(BUNDLE_NAME).oci.tar

$(BUILD)/launcher: $(PACKAGING)/launcher.c
	$(CC) -D_GNU_SOURCE $(ALL_CFLAGS) $(LDFLAGS) -static-pie -s -o $@ $<

$(BUILD)/$(BUNDLE_NAME).tar.gz: $(BUILD)/unspool $(BUILD)/launcher $(wildcard *.md) $(MANUAL_FILES) \
		$(addprefix $(PACKAGING)/,portable.mk bundle.py agent.conf kubernetes.yaml unspool.bash unspool.service.in)
	$(RM) -r $(BUILD)/bundle
	install -D $(BUILD)/launcher $(BUNDLE)/bin/unspool
	install -D $(BUILD)/unspool $(BUNDLE)/lib/unspool
	$(LLVM_STRIP) -g $(BUNDLE)/lib/unspool
	/usr/bin/python3 $(PACKAGING)/bundle.py $(SYSROOT)/ $(BUILD)/unspool $(BUNDLE)
	install -m 644 LICENSE $(BUNDLE)
	install -D -m 644 -t $(BUNDLE)/etc $(PACKAGING)/agent.conf
	$(call install_shared,$(BUNDLE)/share,$(BUNDLE)/lib/systemd/system,$(BUNDLE_HOME)/bin)
	$(PACK) --gzip --file $@ --directory $(BUILD)/bundle $(BUNDLE_NAME)

# The TLS roots are Mozilla's alone: this machine's own store may trust private ones.
# The locale and the terminal descriptions are for `unspool top`.
$(BUILD)/$(BUNDLE_NAME).oci.tar: $(BUILD)/$(BUNDLE_NAME).tar.gz $(PACKAGING)/image.py
	$(RM) -r $(BUILD)/image
	mkdir -p $(addprefix $(IMAGE_ROOT),$(BUNDLE_HOME) /etc/ssl/certs /var/lib /var/cache)
	tar --extract --file $< --strip-components=1 --directory $(IMAGE_ROOT)$(BUNDLE_HOME)
	awk 1 /usr/share/ca-certificates/mozilla/*.crt > $(IMAGE_ROOT)/etc/ssl/certs/ca-certificates.crt
	cp /usr/share/doc/ca-certificates/copyright \
		$(IMAGE_ROOT)$(BUNDLE_HOME)/share/licenses/ca-certificates
	install -D -t $(IMAGE_ROOT)/usr/lib/locale/C.utf8 -m 644 /usr/lib/locale/C.utf8/LC_CTYPE
	install -D -t $(IMAGE_ROOT)/etc/terminfo/x -m 644 $(wildcard $(TERMINALS))
	printf '%s:x:%s:%s::/:/sbin/nologin\n' root 0 0 nobody 65534 65534 > $(IMAGE_ROOT)/etc/passwd
	printf '%s:x:%s:\n' root 0 nogroup 65534 > $(IMAGE_ROOT)/etc/group
	echo 'hosts: files dns' > $(IMAGE_ROOT)/etc/nsswitch.conf
	$(PACK) --file $(BUILD)/image/layer.tar --directory $(IMAGE_ROOT) etc opt usr var
	mkdir $(IMAGE_ROOT)/tmp
	tar --append --file $(BUILD)/image/layer.tar --owner=0 --group=0 --numeric-owner --mode=1777 \
		--mtime='$(RELEASE_DATE)' --directory $(IMAGE_ROOT) tmp
	/usr/bin/python3 $(PACKAGING)/image.py $(BUILD)/image/layer.tar $(ARCH) unspool:$(VERSION) \
		$(BUNDLE_HOME)/bin/unspool $@
