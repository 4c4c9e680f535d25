# DESCRIPTION

Takes hexadecimal addresses from the arguments or from standard input. For each it prints the
address, then a function line and a _file_:_line_ line for every frame, innermost first.

# OPTIONS

# EXAMPLES

```
unspool addr2line -e ./server 0x1139 0x2f40
```
