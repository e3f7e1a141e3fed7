# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from ..modules.kubeconfig import MODULE
from ..plugin_utils.action import TaskAction


class ActionModule(TaskAction):
    module = MODULE
    # With the SSH tunnel, kubeconfigs are files on the host, so this module must run there.
    stays_on_the_host = True
