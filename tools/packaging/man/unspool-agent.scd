# DESCRIPTION

Samples the machine, or one cgroup, at a low rate, and saves one capture for each interval.
*unspool-query*(1) reads that history. Nothing leaves the machine unless an upload is configured.

The unit _unspool.service_ runs it. Every option is also a key of the configuration file.

# OPTIONS

# SIGNALS

*SIGTERM*
	Saves the open interval and exits.

*SIGHUP*
	Reads the configuration again, with no gap in sampling.

# FILES

_/etc/unspool/agent.conf_
	The configuration.

_/var/lib/unspool_
	The history, which only root can read.

# EXAMPLES

```
sudo systemctl enable --now unspool
sudo unspool agent --check
```
