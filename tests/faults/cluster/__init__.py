"""The cluster run: a primary and a standby under Patroni, with workers and callers on hosts of their own."""
