"""Stages that fail on cue."""


def flaky(*errors, then="done"):
    """Raises each error in turn, and returns `then` ever after."""
    left = list(errors)

    def work(*_):
        work.calls += 1
        if left:
            raise left.pop(0)
        return then

    work.calls = 0
    return work


def states(pipeline, stage=None):
    return [transition.state for transition in pipeline.history(stage)]
