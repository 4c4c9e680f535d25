# DESCRIPTION

Reads a capture, by default the newest in the working folder. The extension of the output file
chooses the format, unless *--format* does.

In a frame's name, \_[k] marks the kernel, \_[i] an inlined call, \_[j] JIT code and \_[?] a guess.
An incomplete stack has its stop reason, in brackets, as the outermost frame.

# OPTIONS

# EXAMPLES

```
unspool report
unspool report server.pb.gz -o server.html
unspool report --format tree --focus malloc
```
