# `make testable` builds all that tools/test runs.

.PHONY: testable
testable: all man test-programs $(BUILD)/unit-tests
