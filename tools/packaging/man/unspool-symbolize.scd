# DESCRIPTION

A capture keeps addresses and build IDs, so it can be named again later or on another machine, where
the debug files are. A debug file is used only if its build ID matches.

# OPTIONS

# EXAMPLES

```
unspool symbolize server.pb.gz --debug-dir ./debug -o named.pb.gz
```
