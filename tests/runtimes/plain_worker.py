"""A worker that needs only ONNX Runtime and NumPy, as a deployed model does."""

import json
import sys

import onnxruntime

from .wire import REPLY, pack, unpack


def answer(request):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(request["model"], options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    runs = [session.run(names, unpack(feeds)) for feeds in request["feeds"]]
    return {"outputs": [pack(dict(zip(names, arrays, strict=True))) for arrays in runs]}


def main():
    print(REPLY + json.dumps({"version": onnxruntime.__version__}), flush=True)
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line))
        except Exception as error:  # its errors have no common base
            reply = {"error": str(error)}
        print("\n" + REPLY + json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
