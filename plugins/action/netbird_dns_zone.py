# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from ..modules.netbird_dns_zone import MODULE
from ..plugin_utils.check_mode import CheckModeAction


class ActionModule(CheckModeAction):
    module = MODULE
