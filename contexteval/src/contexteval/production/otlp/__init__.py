"""OpenTelemetry traces, in and out."""
