# DESCRIPTION

Tests what sampling needs of the kernel and of the user's privileges, and says how to mend whatever
is missing. The exit status is 0 only if *record* can run.

# OPTIONS
