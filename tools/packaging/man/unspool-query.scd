# DESCRIPTION

Merges the intervals that *unspool-agent*(1) saved, so that *report* and *diff* work on history.
The capture has both scripts' functions and their interpreters' frames, unless *--frames* is given.

# OPTIONS

# EXAMPLES

```
sudo unspool query --since 15m -o recent.pb.gz
sudo unspool query --since 03:10 --until 03:20 --unit nginx.service -o night.pb.gz
```
