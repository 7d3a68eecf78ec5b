"""Export, import and merge. Every reader gives records of our own format, so one path checks and stores them all."""
