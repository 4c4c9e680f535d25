# What `tools/test bundle` needs. Its store has a name that only a test's own /etc/hosts knows.

.PHONY: bundle-testable
bundle-testable: image $(BUILD)/tests/bundle/store.pem $(BUILD)/tests/bundle/chain

$(BUILD)/tests/bundle/store.pem:
	@mkdir -p $(@D)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=test \
		-addext subjectAltName=DNS:store.test -keyout $@ -out $@ 2>/dev/null

# Static, for roots whose C library is older than ours, or missing.
$(BUILD)/tests/bundle/chain: tests/programs/chain.c
	@mkdir -p $(@D)
	$(CC) $(SYSROOT:%=--sysroot=%) -D_GNU_SOURCE -O2 -fomit-frame-pointer -static -o $@ $<
