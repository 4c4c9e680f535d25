# A stripped Go program with cgo. Its C functions are exported, so that they keep their names.

GO ?= $(shell command -v go)
GO_ARCH_x86_64 := amd64
GO_ARCH_aarch64 := arm64

ifneq ($(GO),)
test-programs: $(BUILD)/tests/programs/gostacks
endif

$(BUILD)/tests/programs/gostacks: $(wildcard tests/programs/gostacks/*)
	cd tests/programs/gostacks && CGO_ENABLED=1 CC=$(CC) GOARCH=$(GO_ARCH_$(ARCH)) \
		$(GO) build -buildvcs=false -ldflags='-s -w -extldflags=-rdynamic' -o $(abspath $@)
