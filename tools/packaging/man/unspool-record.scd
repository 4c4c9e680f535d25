# DESCRIPTION

Samples one target, with its threads and its descendants, until it ends, the duration passes, or
Ctrl-C or SIGTERM arrives. It then saves a capture and prints a summary: how many stacks are
complete and named, the hottest functions, and the remedy for any shortfall.

Python, Ruby, PHP, Java and JavaScript functions are recorded with no flags. The summary names a runtime or a version
whose functions cannot be read.

A command keeps its standard streams. Under *sudo*(8) it runs as the invoking user, who also owns
the capture. A capture holds no stack contents, environment or arguments.

# OPTIONS

# EXAMPLES

```
sudo unspool record -- ./server
sudo unspool record -p 1234 -d 30 -o server.pb.gz
sudo unspool record -a -d 10
```
