# DESCRIPTION

Compares two captures function by function. Weights are compared as they are, unless *--normalize*
is given. *--frames* applies to both, as in *unspool-report*(1).

# OPTIONS

# EXAMPLES

```
unspool diff before.pb.gz after.pb.gz
unspool diff before.pb.gz after.pb.gz -o change.html
```
