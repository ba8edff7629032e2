"""What a person does in QGIS: open and edit layers, run an algorithm in the background, and look at the map."""

from collections import Counter
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from processing.gui.Postprocessing import handleAlgorithmResults
from processing.tools.dataobjects import createContext
from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingAlgRunnerTask,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QEventLoop, QSize, Qt


class Feedback(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.errors, self.warnings, self.shares = [], [], []
        self.progressChanged.connect(self.shares.append, Qt.ConnectionType.DirectConnection)

    def reportError(self, error, fatalError=False):
        self.errors.append(error)

    def pushWarning(self, warning):
        self.warnings.append(warning)


class Session:
    def __init__(self):
        self.project = QgsProject.instance()
        self.use(Path("geoppd").absolute())
        self.image = self.open("cape.tif")
        self.truth = [feature.geometry() for feature in QgsVectorLayer("truth.fgb").getFeatures()]

    def use(self, command):
        ProcessingConfig.setSettingValue("GEOPPD_COMMAND", str(command))

    def open(self, source):
        kind = QgsRasterLayer if source.endswith(".tif") else QgsVectorLayer
        layer = kind(f"{Path.cwd()}/{source}", source)
        assert layer.isValid()
        return self.project.addMapLayer(layer)

    def scratch(self, kind, shapes, name="scratch", **columns):
        """A memory layer whose features are not even saved in it."""
        fields = "".join(f"&field={column}:string" for column in columns)
        layer = QgsVectorLayer(f"{kind}?crs={self.image.crs().authid()}{fields}", name, "memory")
        self.add(layer, shapes, **columns)
        return self.project.addMapLayer(layer)

    def add(self, layer, shapes, **columns):
        layer.startEditing()
        for row, shape in enumerate(shapes):
            values = {layer.fields().indexOf(name): column[row] for name, column in columns.items()}
            assert layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape, values))

    def attempt(self, name, feedback=None, **parameters):
        """The results, or None. `loaded` is then the new layers by name, and `feedback` what was said."""
        algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"geoppd:{name}")
        if algorithm.parameterDefinition("OUTPUT"):
            parameters.setdefault("OUTPUT", "TEMPORARY_OUTPUT")
        self.feedback = feedback or Feedback()
        context, loop, outcome = createContext(self.feedback), QEventLoop(), []
        is_valid, message = algorithm.checkParameterValues(parameters, context)
        assert is_valid, message
        task = QgsProcessingAlgRunnerTask(algorithm, parameters, context, self.feedback)
        task.executed.connect(
            lambda is_ok, results: (outcome.append(results if is_ok else None), loop.quit())
        )
        QgsApplication.taskManager().addTask(task)
        loop.exec()
        before = self.project.mapLayers()
        assert outcome[0] is None or handleAlgorithmResults(algorithm, context, self.feedback)
        self.loaded = {
            layer.name(): layer for key, layer in self.project.mapLayers().items() if key not in before
        }
        return outcome[0]

    def run(self, name, **parameters):
        results = self.attempt(name, **parameters)
        assert results is not None and not self.feedback.errors, self.feedback.errors
        return results

    def refusal(self, name, **parameters):
        assert self.attempt(name, **parameters) is None
        (error,) = self.feedback.errors
        assert "Traceback" not in error, error
        return error

    def render(self, name, *layers):
        """How many pixels have each colour, with the layers over the image. The picture is saved, to be looked at."""
        settings = QgsMapSettings()
        settings.setLayers([*layers, self.image])
        settings.setDestinationCrs(self.image.crs())
        settings.setExtent(self.image.extent())
        settings.setOutputSize(QSize(960, 768))
        settings.setOutputDpi(150)
        job = QgsMapRendererSequentialJob(settings)
        job.start()
        job.waitForFinished()
        picture = job.renderedImage()
        picture.save(f"{name}.png")
        pixels = memoryview(picture.constBits().asstring(960 * 768 * 4)).cast("I")
        return Counter({f"#{colour & 0xFFFFFF:06x}": count for colour, count in Counter(pixels).items()})
