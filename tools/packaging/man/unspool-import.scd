# DESCRIPTION

Unwinds the stacks that *perf-record*(1) copied, and saves them as a capture. The binaries that ran
must still be on the machine.

# OPTIONS

# EXAMPLES

```
perf record --call-graph dwarf -- ./server
unspool import perf.data -o server.pb.gz
```
