"""Traces that are made outside a run: in a live app, through the proxy, or by OpenTelemetry."""
