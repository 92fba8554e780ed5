"""`run`: predictions from files, to files."""

from dataclasses import replace
from typing import Any

from ..errors import Error
from ..mil.signature import Port, Signature
from ..mil.types import Array
from ..options import Request
from ..options.types import Fit
from ..report.running import Prediction, RunReport, TableReport
from ..runtime.feeds import as_input, opened
from ..runtime.images import Frame, in_rgb, is_picture, picture_size, to_picture, upright
from ..runtime.images.detections import Detection, detections, with_boxes
from .arguments import checked_path, files_in
from .examples import Example, examples
from .loading import load_model
from .model import Model
from .results import Destination
from .tables import is_for_a_table, run_table


def run(request: Request, path: str) -> RunReport | TableReport:
    """Its inputs may hold states too. Of a series of pictures, one that cannot be used does not stop the others."""
    request.announce(f"loading {path}")
    model = load_model(replace(request, progress=None), checked_path(path))
    if is_for_a_table(request, model.signature):
        return run_table(request, model)
    listed = examples(request.inputs, model.signature.inputs)
    destination = Destination(request.outputs, model, listed)
    destination.check(model.files + files_in(request.inputs) + [file for example in listed for file in example.files])

    predictions, failures = [], []
    succeeded: list[Example] = []
    for number, example in enumerate(listed):
        step = f"picture {number + 1} of {len(listed)}: {example.picture.name}" if example.picture else "running"
        request.announce(step)
        try:
            results, boxes, drawing = _predict(model, example, request.fit, destination.wants_pictures)
        except Error as error:
            if example.picture is None:
                raise
            failures.append((example.picture, error))
            continue
        files = destination.write(number, results, drawing)
        predictions.append(Prediction.of(results, model.signature.classifier, boxes, example.picture, files))
        succeeded.append(example)
    if not succeeded:
        raise failures[0][1]
    destination.finish()

    states = {port.name for port in model.signature.states}
    feeds = {name: value for name, value in succeeded[0].inputs.items() if name not in states}
    problems = {str(picture): error.message for picture, error in failures}
    return RunReport(predictions, request.outputs, model.placement(feeds), problems)


def _predict(
    model: Model, example: Example, fit: Fit, draws: bool
) -> tuple[dict[str, Array], list[Detection] | None, Any]:
    """The outputs and the next states. For a detector also its boxes, and if it `draws`, its picture with them."""
    signature, feeds, state = model.signature, dict(example.inputs), model.make_state()
    for port in signature.states:
        if port.name in feeds:
            state.write_state(port.name, feeds.pop(port.name))
    scene = _scene(signature)
    picture = None
    if scene is not None and scene.name in feeds:
        value = opened(scene, feeds[scene.name])
        picture = upright(value) if is_picture(value) else None
        feeds[scene.name] = as_input(scene, value if picture is None else picture, fit)

    results = model.predict_arrays(feeds, state, fit=fit)
    results |= {port.result: state.read_state(port.name) for port in signature.states}
    if signature.detector is None or (_has_several_examples(signature, results) and not draws):
        return results, None, None
    if scene is None or scene.feature.image is None or scene.name not in feeds:  # the boxes stay fractions
        return results, detections(signature.detector, results, Frame.of((1, 1), (1, 1), fit)), None

    size = picture_size(scene.feature.image, feeds[scene.name])
    boxes = detections(signature.detector, results, Frame.of(size if picture is None else picture.size, size, fit))
    if not draws:
        return results, boxes, None
    if picture is None:
        picture = to_picture(scene.feature.image, feeds[scene.name], scene.name)
    return results, boxes, with_boxes(in_rgb(picture), boxes)


def _has_several_examples(signature: Signature, results: dict[str, Array]) -> bool:
    """The boxes are shown for one example only."""
    return signature.is_batched and any(len(array) > 1 for array in results.values())


def _scene(signature: Signature) -> Port | None:
    """The input in which a detector finds its boxes."""
    images = (port for port in signature.inputs if port.feature.image)
    return next(images, None) if signature.detector else None
