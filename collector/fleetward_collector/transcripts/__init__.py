"""The transcripts that the CLIs keep on disk: how each is read, found and followed."""

from fleetward_collector.clients.claude.transcript import ClaudeTranscript
from fleetward_collector.clients.codex.transcript import CodexTranscript
from fleetward_collector.clients.gemini.transcript import GeminiTranscript
from fleetward_collector.transcripts.reader import TranscriptReader

READERS: dict[str, type[TranscriptReader]] = {
    reader.client: reader for reader in (ClaudeTranscript, CodexTranscript, GeminiTranscript)
}
