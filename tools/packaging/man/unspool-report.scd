# DESCRIPTION

Reads a capture, by default the newest in the working folder. The extension of the output file
chooses the format, unless *--format* does.

In a frame's name, \_[k] marks the kernel, \_[i] an inlined call, \_[j] a script's function or JIT
code, and \_[?] a guess. An incomplete stack has its stop reason, in brackets, as the outermost frame.

Python, Ruby, PHP, Java and JavaScript functions are shown in place of the interpreter's frames that ran them.
*--frames language* shows only those functions, and *--frames native* shows the interpreter instead.
The pprof format keeps every frame unless *--frames* is given.

# OPTIONS

# EXAMPLES

```
unspool report
unspool report server.pb.gz -o server.html
unspool report --format tree --focus malloc
```
