"""Receives, decodes and forwards OTLP, the OpenTelemetry protocol, over HTTP and gRPC."""
