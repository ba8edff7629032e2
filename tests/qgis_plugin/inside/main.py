"""Start QGIS with the plugin, and play one scenario in the current folder: main.py PLUGINS SCENARIO"""

import os
import sys
import traceback
from pathlib import Path

import qgis.utils
from qgis.core import QgsApplication
from qgis.gui import QgsGui

plugins, name = sys.argv[1:]
application = QgsApplication([], True)
application.initQgis()
QgsGui.editorWidgetRegistry().initEditors()
sys.path[:0] = plugins, str(Path(QgsApplication.pkgDataPath(), "python", "plugins"))
qgis.utils.uninstallErrorHook()
status = 1
try:
    import scenarios
    from processing.core.Processing import Processing
    from session import Session

    Processing.initialize()
    qgis.utils.plugin_paths = [plugins]
    qgis.utils.updateAvailablePlugins()
    assert qgis.utils.loadPlugin("geoppd_qgis") and qgis.utils.startPlugin("geoppd_qgis")
    getattr(scenarios, name)(Session())
    print("passed", flush=True)
    status = 0
except BaseException:
    traceback.print_exc()
finally:
    qgis.utils.unloadPlugin("geoppd_qgis")
    # QGIS's objects often crash as Python frees them at exit.
    os._exit(status)
