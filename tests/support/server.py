"""A real server in its own process, as a user runs it."""

import http.client
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx

from tests.support.forking import Forked

# The install tests point this at an installed copy, to run the other tests against it.
COMMAND = (
    [os.environ["TEST_BAYESD"]] if "TEST_BAYESD" in os.environ else [sys.executable, "-m", "bayesd"]
)


def clean_environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("BAYESD_")} | more


class Server:
    def __init__(self, directory: Path, *arguments, **environment):
        """`arguments` follow `bayesd serve`, and `environment` is added to a clean one."""
        self.arguments = [str(argument) for argument in arguments]
        self.environment = {name: str(value) for name, value in environment.items()}
        self.data = directory / "data"
        self.log = directory / "server.log"
        self.process = None
        self.url = None
        self.client = None

    def start(self, **popen):
        arguments = ["serve", "--port", "0", "--data", str(self.data), *self.arguments]
        where = {"cwd": self.data.parent, "env": clean_environment(**self.environment)}
        with self.log.open("w") as log:
            # A supervisor has children of its own, which a forked server may not.
            if popen or "TEST_BAYESD" in os.environ or "--workers" in arguments:
                command = [*COMMAND, *arguments]
                self.process = subprocess.Popen(command, stdout=log, stderr=log, **where, **popen)
            else:
                self.process = Forked(arguments, self.log, **where)
        self.url = wait_for(self._announced_url, seconds=60)
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        return self

    def _announced_url(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"Serving on (\S+)", self.log.read_text())
        return found and found[1]

    def stop(self):
        """SIGTERM. Gives the exit code."""
        self.process.terminate()
        return self._wait()

    def kill(self):
        self.process.kill()
        self._wait()

    def _wait(self):
        self.client.close()
        return self.process.wait(timeout=60)

    def create(self, spec, name=None):
        model = Model(self, name or uuid.uuid4().hex)
        response = self.client.put(model.path, json=spec)
        assert response.status_code == 201, response.text
        return model

    def linear(self, inputs=("a",), **spec):
        return self.create({"kind": "linear", "inputs": inputs, **spec})


class Model:
    """One model's routes. `send` gives the response; the others insist on 200 and give its JSON."""

    def __init__(self, server, name):
        self.server, self.name, self.path = server, name, f"/v1/models/{name}"

    def send(self, route, body=None, *, type=None, key=None, **query):
        """A dict or a list goes as JSON; text, bytes or an iterator goes as it is."""
        headers = {"Content-Type": type, "Idempotency-Key": key}
        return self.server.client.post(
            f"{self.path}/{route}",
            **{"json" if isinstance(body, dict | list) else "content": body},
            headers={name: value for name, value in headers.items() if value is not None},
            params=query,
        )

    def post(self, route, body=None, **options):
        return _json(self.send(route, body, **options))

    def observe(self, x, y, **fields):
        return self.post("observe", {"x": x, "y": y, **fields})

    def predict(self, x, **fields):
        return self.post("predict", {"x": x, **fields})

    def posterior(self, **query):
        return _json(self.server.client.get(f"{self.path}/posterior", params=query))

    def diagnostics(self, **query):
        return _json(self.server.client.get(f"{self.path}/diagnostics", params=query))

    def describe(self):
        return _json(self.server.client.get(self.path))


class OpenStream:
    """An `observe?stream=true` sent chunk by chunk. Leaving it drops the connection."""

    def __init__(self, model, type="text/csv", key=None, on_error=None):
        url = httpx.URL(model.server.url)
        self._connection = http.client.HTTPConnection(url.host, url.port, timeout=60)
        query = "stream=true" + (f"&on_error={on_error}" if on_error else "")
        self._connection.putrequest("POST", f"{model.path}/observe?{query}")
        self._connection.putheader("Content-Type", type)
        self._connection.putheader("Transfer-Encoding", "chunked")
        if key is not None:
            self._connection.putheader("Idempotency-Key", key)
        self._connection.endheaders()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()

    def send(self, text):
        data = text.encode() if isinstance(text, str) else text
        self._connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def answer(self):
        """Waits for it, without ending the body."""
        response = self._connection.getresponse()
        return httpx.Response(
            response.status, headers=response.getheaders(), content=response.read()
        )

    def finish(self):
        self.send("")
        return self.answer()


def _json(response):
    assert response.status_code == 200, response.text
    return response.json()


def problem(response, status):
    """The body of an error, checked to be problem+json with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


def wait_for(condition, seconds=30):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value
