# DESCRIPTION

Samples the whole machine, or the given target, and shows the busiest processes and their hottest
functions in the terminal. Python, Ruby, PHP, Java and JavaScript functions are shown in place of their interpreters'.

The arrow keys choose a row, and *Tab* switches between the two lists. *Enter* shows a function's
callers and *Esc* goes back. *s* sorts by self or by total, *Space* pauses and *q* quits.

# OPTIONS

# EXAMPLES

```
sudo unspool top
```
