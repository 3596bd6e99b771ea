"""Open layers in QGIS as a drag and drop does, and report what it shows.

This script runs in QGIS's own Python. It reads a JSON request per line, and prints a JSON reply.
"""

import json
import sys


def open_layer(path, name):
    from qgis.core import QgsRasterLayer, QgsVectorLayer

    if name is None:
        return QgsRasterLayer(path, "raster")
    return QgsVectorLayer(f"{path}|layername={name}", name, "ogr")


def render(layer, png, size):
    from qgis.core import QgsMapRendererSequentialJob, QgsMapSettings
    from qgis.PyQt.QtCore import QSize
    from qgis.PyQt.QtGui import QColor

    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    settings.setOutputSize(QSize(*size))
    settings.setExtent(layer.extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(png)


def describe_raster(layer, png):
    renderer = layer.renderer()
    render(layer, png, (layer.width(), layer.height()))
    legend = [(label, color.name()) for label, color in renderer.legendSymbologyItems()]
    return {"type": renderer.type(), "bands": renderer.usesBands(), "legend": legend}


def describe_vector(layer, png):
    from qgis.core import QgsRenderContext

    render(layer, png, (400, 400))
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    legend = [(item.label(), item.symbol().color().name()) for item in renderer.legendSymbolItems()]
    renderer.startRender(context, layer.fields())
    colors = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolForFeature(feature, context)
        colors.append(symbol and symbol.color().name())
    fields = sorted(renderer.usedAttributes(context))
    renderer.stopRender(context)
    labels = layer.labeling().settings().fieldName if layer.labelsEnabled() else None
    shown = {"fields": fields, "legend": legend, "colors": colors, "labels": labels}
    return {"type": renderer.type()} | shown


def answer(path, name, png, save_opacity=None):
    layer = open_layer(path, name)
    if save_opacity is not None:  # As a user who changes the style, and saves it as the default.
        layer.setOpacity(save_opacity)
        layer.saveStyleToDatabase("mine", "", True, "") if name else layer.saveDefaultStyle()
    described = describe_vector(layer, png) if name else describe_raster(layer, png)
    return described | {"opacity": layer.opacity()}


def main():
    from qgis.core import QgsApplication

    application = QgsApplication([], False)
    application.initQgis()
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
