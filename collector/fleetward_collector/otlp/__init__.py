"""The OpenTelemetry protocol: decoding and the HTTP receiver."""
