# `make arm64` cross-compiles build/arm64/unspool, and `make arm64-GOAL` any other goal, against the
# arm64 guest's root.

.PHONY: arm64
arm64: arm64-all

arm64-%:
	root=$$(tools/guest --root arm64) && $(MAKE) BUILD=build/arm64 SYSROOT=$$root \
		CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ AR=aarch64-linux-gnu-ar $*
