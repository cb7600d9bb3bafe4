"""The supervisor agent: an optional CLI agent that takes the incidents automatic remedies missed."""
