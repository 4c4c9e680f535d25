# DESCRIPTION

*unspool* samples a command, a process, a cgroup or the whole machine. It walks each stack in the
kernel, from the unwind data that stock binaries already carry, so programs need neither frame
pointers nor a rebuild. A capture is a gzipped pprof file.

Only *record*, *top* and *agent* need privileges. Results go to standard output, and everything else
to standard error.

An option that picks one thing, such as *-e*, *--unit* or *--focus*, may be given only once. Of a
setting, such as *-F* or *--cache-dir*, the last value counts.

# COMMANDS

Each has a page of its own, such as *unspool-record*(1).

# EXAMPLES

```
sudo unspool record -- make
unspool report -o make.html
```

# EXIT STATUS

0 on success, 1 on failure, and 2 for a mistake in the command line. *record* exits with the status
of the command that it ran, and *diff --fail-above* with 3 if the total grew.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off.

# FILES

_/var/cache/unspool_, or _~/.cache/unspool_ for other users than root
	Unwind tables and names. Deleting them costs only time.

_/usr/share/doc/unspool_
	The manual, in Markdown. It is under _/usr/local_ after a plain *make install*.
