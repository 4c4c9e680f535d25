# DESCRIPTION

Compares two captures function by function. Weights are compared as they are, unless *--normalize*
is given.

# OPTIONS

# EXAMPLES

```
unspool diff before.pb.gz after.pb.gz
unspool diff before.pb.gz after.pb.gz -o change.html
```
