"""The OpenTelemetry protocol: decoding, receiving and forwarding."""
