"""A contestant that is transformers.js in Chromium. It needs `npm install --ignore-scripts` in tests/."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .chromium import start_chromium
from .translating import Run

_START = """
const { env, pipeline } = await import("/node_modules/@huggingface/transformers/dist/transformers.min.js");
Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/" });
env.backends.onnx.wasm.wasmPaths = "/node_modules/onnxruntime-web/dist/";
window.translate = await pipeline("translation", "model");
"""
_TRANSLATE = """
const found = [];
for (const texts of arguments[0]) found.push(...(await translate(texts)));
return found.map((one) => one.translation_text);
"""


def transformers_js(workload: dict[str, Any], folder: str) -> Run:
    """It has one thread, as on any page without cross-origin isolation."""
    site = Path(f"{folder}-site")
    site.mkdir()
    (site / "model").symlink_to(folder)
    (site / "node_modules").symlink_to(Path(__file__).parents[1] / "tests/node_modules")
    SimpleHTTPRequestHandler.log_message = lambda *_: None
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    browser = start_chromium(Path(f"{folder}-profile"))
    browser.set_script_timeout(600)
    browser.get(f"http://127.0.0.1:{server.server_port}/")
    browser.execute_script(_START)
    return lambda calls: browser.execute_script(_TRANSLATE, calls)
