"""What the standard library lacks in Python 3.10, on which the SDK also runs."""

import sys

if sys.version_info >= (3, 11):
    import re
    from enum import StrEnum
    from typing import Self, Unpack

    EXCEPTION_GROUPS = (BaseExceptionGroup,)  # noqa: F821
else:
    from enum import Enum

    import regex as re  # has possessive quantifiers
    from typing_extensions import Self, Unpack

    EXCEPTION_GROUPS = ()

    class StrEnum(str, Enum):
        __str__ = str.__str__
        __format__ = str.__format__


__all__ = ["EXCEPTION_GROUPS", "Self", "StrEnum", "Unpack", "re"]
