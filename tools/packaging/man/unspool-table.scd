# DESCRIPTION

Builds a binary's unwind table, prints its figures, and leaves it in the cache.

# OPTIONS

# EXAMPLES

```
unspool table /usr/bin/python3
unspool table ./server --dump
```
