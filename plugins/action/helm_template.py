# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from ..modules.helm_template import MODULE
from ..plugin_utils.helm import ChartAction


class ActionModule(ChartAction):
    module = MODULE
