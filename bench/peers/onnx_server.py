"""An exported model in onnxruntime behind FastAPI: `onnx_server.py MODEL PORT`.

It is written for speed, not as FastAPI's tutorial would: uvloop, httptools and orjson, no hop to
a thread pool, no validation and no access log.
"""

import sys
from pathlib import Path

import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

from peers import onnx_model
from service import HOST


def application(model: bytes) -> FastAPI:
    session = onnx_model.load(model, threads=1)
    classes, inputs = (onnx_model.metadata(session, key) for key in ("classes", "inputs"))
    numbers = [described["name"] for described in inputs if described["type"] == "number"]
    labels = [described["name"] for described in inputs if described["type"] == "category"]

    async def predict(request: Request) -> Response:
        rows = orjson.loads(await request.body())["rows"]
        # One array for each type, of which every input is a view.
        values = np.array([[row[name] for row in rows] for name in numbers], np.float64)
        strings = np.array([[row[name] or "" for row in rows] for name in labels], object)
        feed = dict(zip(numbers, values[..., None], strict=True))
        feed.update(zip(labels, strings[..., None], strict=True))
        probabilities = session.run(None, feed)[0]
        answer = {
            "predictions": [classes[best] for best in probabilities.argmax(axis=1).tolist()],
            "classes": classes,
            "probabilities": probabilities,
        }
        body = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    app = FastAPI()
    app.post("/predict")(predict)
    return app


if __name__ == "__main__":
    app = application(Path(sys.argv[1]).read_bytes())
    uvicorn.run(
        app, host=HOST, port=int(sys.argv[2]), loop="uvloop", http="httptools", log_level="error"
    )
