# DESCRIPTION

Samples continuously and shows the hottest functions in the terminal. Press *q* to leave.

# OPTIONS

# EXAMPLES

```
sudo unspool top
```
