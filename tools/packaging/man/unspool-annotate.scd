# DESCRIPTION

Lists the source lines of one function with the time that each took, and under each line the inlined
code that ran for it. FUNCTION is a name as *unspool-report*(1) prints it, or enough of it to tell it from
the others. The capture is by default the newest in the working folder.

Source files are read only from under one folder. With *--asm* it lists instructions instead, from a
binary that must have the build ID of the one that was recorded.

# OPTIONS

# EXAMPLES

```
unspool annotate parse
unspool annotate parse server.pb.gz --source ~/server
unspool annotate parse --asm
```
