# `make testable` builds every program that tools/test runs.

.PHONY: testable
testable: all test-programs $(BUILD)/unit-tests
