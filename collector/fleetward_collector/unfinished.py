"""Tells whether an agent's last words say that its task is not done.

It reads English only, and answers no when in doubt, since a false positive wakes somebody.
"""

import re

from fleetward_collector.questions import SENTENCE_END, closing_lines

_NOT = r"(?:\ not|n't)"
_GIVES_UP = re.compile(
    rf"""\bI(?:\ was{_NOT}\ able|\ have{_NOT}\ been\ able|(?:\ was|\ am|'m|(?:'ve|\ have)\ been)
            \ unable|\ failed|\ did{_NOT}\ manage)
          \ to\ (?:get|make|fix|finish|complete|solve|resolve|implement)\b
      | \bI\ (?:could{_NOT}|cannot|can't)\ (?:fix|finish|complete|solve|resolve)\b
      | \bI(?:\ give|(?:'m|\ am)\ giving|(?:'ve|\ have)\ given|\ have\ to\ give)\ up\b
      | \bI(?:'ve|\ have)?\ (?:ran|run)\ out\ of\ (?:time|ideas|context|options)\b
      | \b(?:the|this|your)\ (?:task|work|job|implementation|migration|fix)
          \ (?:is(?:\ still)?{_NOT}\ (?:yet\ )?(?:complete|done|finished)
              |(?:is|remains)\ (?:still\ )?(?:incomplete|unfinished))\b
      | \b(?:tests?|build|suite|checks?)
          \ (?:still\ fails?|(?:is|are)\ still\ (?:failing|broken|red))\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PROMISES = re.compile(
    r"""^(?:(?:next|now),?\ (?:I(?:'ll|\ will|\ need\ to|(?:'m|\ am)\ going\ to)|let\ me)
         | I(?:'ll|\ will)\ (?:now|next) | let\ me\ now | my\ next\ step\ is)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A failure that is meant or is not the agent's, and a step that depends on someone else.
_EXCUSED = re.compile(
    r"""\b(?:if|once|when|unless|until|wait\w*|stop|unrelated|pre-?existing|expected|intended)\b
      | \?$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LAST_SENTENCES = 3


def admission_in(last_words: object) -> str | None:
    """Returns the sentence in which it gives up, or ends by announcing its next step."""
    lines = closing_lines(last_words)
    sentences = [each for line in lines for each in SENTENCE_END.split(line)][-_LAST_SENTENCES:]
    for sentence in sentences:
        promises = sentence is sentences[-1] and _PROMISES.match(sentence)
        if (promises or _GIVES_UP.search(sentence)) and not _EXCUSED.search(sentence):
            return sentence
    return None
