"""A loopback proxy in front of the test server. It adapts the current SDK's requests, and injects faults."""

import http.client
import json
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tinker.proto.tinker_public_pb2 import ForwardBackwardRequest

_JSON = {"Content-Type": "application/json"}


def ask(url, method, path, body=None, headers=_JSON):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=400)
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, dict(reply.getheaders()), reply.read()
    finally:
        connection.close()


def post(url, name, **body):
    return json.loads(ask(url, "POST", f"/api/v1/{name}", json.dumps(body))[2])


class Proxy(ThreadingHTTPServer):
    """`fault(endpoint, number)` gives None, a status, "delay", "stall", "drop" or "drop reply"."""

    request_queue_size = 256

    def __init__(self, server, fault=lambda endpoint, number: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.fault, self.url = server, fault, f"http://127.0.0.1:{self.server_port}"
        self.seen, self.injected, self.lock = Counter(), Counter(), threading.Lock()
        self.models = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def forward(self, method, path, body, headers):
        endpoint = path.rpartition("/")[2]
        if endpoint == "forward_backward":
            request = ForwardBackwardRequest.FromString(body)
            request.model_id = self.models.get(request.model_id, request.model_id)
            body = request.SerializeToString()
        elif body and (request := json.loads(body)):
            if endpoint == "load_weights" and not request.get("model_id"):
                self._create_for(request)
            if request.get("model_id") in self.models:
                request["model_id"] = self.models[request["model_id"]]
            body = json.dumps(request)
        status, headers, reply = ask(self.upstream, method, path, body, headers)
        if endpoint == "asample" and status == 200:
            promise = json.loads(reply)
            reply = json.dumps(promise | {"sample_sequence_ids": [promise["request_id"]]}).encode()
        return status, headers, reply

    def _create_for(self, request):
        """The current SDK names the model itself, and has it made by loading weights."""
        name = request["model_id"] = f"{request['session_id']}:train:{request['model_seq_id']}"
        if name not in self.models:
            saved = post(self.upstream, "weights_info", tinker_path=request["path"])
            made = post(
                self.upstream,
                "create_model",
                session_id=request["session_id"],
                base_model=saved.get("base_model", "nano"),
                lora_config={"rank": saved.get("lora_rank", 1)},
            )
            post(self.upstream, "retrieve_future", request_id=made["request_id"])
            self.models[name] = made["model_id"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):  # The client was killed, or gave up.
            super().handle()

    def do_POST(self):
        proxy, endpoint, body = self.server, self.path.rpartition("/")[2], self._body()
        with proxy.lock:
            proxy.seen[endpoint] += 1
            if fault := proxy.fault(endpoint, proxy.seen[endpoint]):
                proxy.injected[endpoint, fault] += 1
        if isinstance(fault, int):
            key = self.headers.get("X-API-Key")
            return self._reply(fault, _JSON, json.dumps({"detail": f"injected for {key}"}).encode())
        if fault == "delay":
            time.sleep(2)
        if fault != "drop":
            kept = {name: self.headers[name] for name in ("Content-Type", "Accept") if name in self.headers}
            answer = proxy.forward(self.command, self.path, body, kept)
            if fault == "stall":
                self.rfile.read(1)  # Until the client gives up.
            elif fault != "drop reply":
                return self._reply(*answer)
        self.close_connection = True

    do_GET = do_DELETE = do_POST

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            if name.lower() == "content-type":
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
