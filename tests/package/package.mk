# The guest has no openssl, so the certificate of its test store, with the key, is made here.

.PHONY: package-testable
package-testable: deb $(BUILD)/tests/package/store.pem

$(BUILD)/tests/package/store.pem:
	@mkdir -p $(@D)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=test \
		-addext subjectAltName=DNS:localhost -keyout $@ -out $@ 2>/dev/null
