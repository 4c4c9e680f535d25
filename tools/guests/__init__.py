"""The parts of tools/guest: what is fetched from Debian, and the machine that boots it."""
