# DESCRIPTION

Compares two captures function by function. Weights are compared as they are, unless *--normalize*
is given. *--frames* applies to both, as in *unspool-report*(1).

BEFORE and AFTER may each be a folder of captures of repeated runs. Their means are then compared, and
noise is the spread between the runs.

# OPTIONS

# EXAMPLES

```
unspool diff before.pb.gz after.pb.gz
unspool diff before.pb.gz after.pb.gz -o change.html
unspool diff main/ patch/ --fail-above 5
```
