# `make testable` builds all that tools/test runs.

.PHONY: testable
testable: all test-programs $(BUILD)/unit-tests
