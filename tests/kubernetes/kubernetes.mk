# A guest sees only the checkout, so the node's programs and the pods' images are put in it.

KUBERNETES_DIR := $(BUILD)/tests/kubernetes
KUBERNETES_CACHE := $(or $(UNSPOOL_DEV_CACHE),/var/cache/unspool-dev)/kubernetes
NODE_PROGRAMS := conda/bin/kubelet usr/sbin/runc usr/bin/containerd usr/bin/ctr \
	usr/bin/containerd-shim-runc-v2 $(addprefix usr/lib/cni/,ptp host-local loopback)

.PHONY: kubernetes-testable
kubernetes-testable: image $(addprefix $(KUBERNETES_DIR)/,pause.tar c.tar python.tar store.pem)
	mkdir -p $(KUBERNETES_DIR)/bin
	cp --update $(addprefix $(KUBERNETES_CACHE)/,$(NODE_PROGRAMS)) $(KUBERNETES_DIR)/bin

# $(call pod_image,PROGRAM,OTHER FILES): the image NAME:test, of those and the program's libraries.
define pod_image
mkdir -p $(@D)
tar --create --dereference --absolute-names --xform='s|^$(abspath $(BUILD))/.*/||;s|^/||' \
	--file $@.layer $(abspath $1) $2 $$(ldd $1 2>/dev/null | grep -o '/[^ ]*')
/usr/bin/python3 tools/packaging/image.py $@.layer $(ARCH) $(basename $(@F)):test \
	$(if $(filter /usr/%,$1),$1,/$(notdir $1)) $@
$(RM) $@.layer
endef

$(KUBERNETES_DIR)/pause: tests/kubernetes/pause.c
	@mkdir -p $(@D)
	$(CC) -O2 -static -o $@ $<

$(KUBERNETES_DIR)/pause.tar: $(KUBERNETES_DIR)/pause
	$(call pod_image,$<)

$(KUBERNETES_DIR)/c.tar: $(BUILD)/tests/programs/chain
	$(call pod_image,$<)

$(KUBERNETES_DIR)/python.tar:
	$(call pod_image,/usr/bin/python$(python),$(addprefix /usr/lib/python$(python)/,os.py encodings))

$(KUBERNETES_DIR)/store.pem:
	@mkdir -p $(@D)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=test \
		-addext subjectAltName=DNS:store.observe -keyout $@ -out $@ 2>/dev/null
