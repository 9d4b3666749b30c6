"""A stateless HTTP server over the pipeline. It needs the extra `serve`, and logs no message.

python examples/serve.py --model emphi --port 8000
curl localhost:8000/reply --json '{"messages": [{"role": "user", "content": "I failed my exam."}]}'
"""

import argparse
from threading import Lock
from typing import Any

import empathetic

try:
    import uvicorn
    from fastapi import FastAPI, HTTPException, Request
    from fastapi.concurrency import run_in_threadpool
    from pydantic import BaseModel, ValidationError
except ModuleNotFoundError:
    raise SystemExit("The server needs the serve extra: pip install 'empathetic[serve]'") from None

MAX_BYTES = 1_000_000


class Ask(BaseModel, extra="forbid"):
    messages: str | list[Any]
    intent: str | None = None
    emotion: str | None = None
    suggestions: int | None = None
    intents: list[str] | None = None
    seed: int | None = None


def create_app(model: str) -> FastAPI:
    pipe, turn = empathetic.pipeline(model), Lock()
    pipe("Hello.")  # so that the first caller does not wait for the weights to be packed
    app = FastAPI(title="empathetic", docs_url=None, redoc_url=None)

    def answer(ask: Ask) -> list[dict[str, Any]]:
        with turn:  # one reply uses every core, so two at once would only slow each other
            return pipe({"messages": ask.messages}, **ask.model_dump(exclude={"messages"}))

    @app.post("/reply")
    async def reply(request: Request) -> list[dict[str, Any]]:
        body = bytearray()
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BYTES:
                raise HTTPException(413, f"A request can have {MAX_BYTES:,} bytes.")
        try:
            return await run_in_threadpool(answer, Ask.model_validate_json(body))
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, one['loc'])) or 'body'}: {one['msg']}" for one in error.errors())
            raise HTTPException(422, "; ".join(causes)) from None
        except ValueError as error:
            raise HTTPException(422, str(error)) from None

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="emphi")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(create_app(args.model), host=args.host, port=args.port, access_log=False)
