"""Runs inside the app's process. Imports only the standard library, msgpack and wrapt."""
