"""From official files to a store, and the folders derived from one."""
