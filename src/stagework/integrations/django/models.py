"""Stagework has tables of its own, and no models. Django tells only an app with this module of a `migrate`."""
