"""The registry of integrations: support for particular orchestrators, one folder each.

The packages below `fleetward` know no orchestrator. They are handed the values defined here.
"""

from fleetward.integrations import madrox
from fleetward.integrations.base import Integration

INTEGRATIONS: tuple[Integration, ...] = (madrox.INTEGRATION,)

LOG_FORMATS = tuple(each.log_format for each in INTEGRATIONS if each.log_format)
DIALECTS = tuple(log_format.dialect for log_format in LOG_FORMATS)
FOREIGN_SESSIONS = tuple(each.sessions for each in INTEGRATIONS if each.sessions)
