"""The commands, run in this process against a real server."""

import csv
import io
import json
import uuid

from typer.testing import CliRunner

from bayesd.cli import app


class Commands:
    def __init__(self, server, directory):
        self.server, self.directory = server, directory
        self._environment = {
            "BAYESD_URL": server.url,
            "BAYESD_KEY": None,
            "XDG_STATE_HOME": str(directory / "state"),
        }

    def run(self, *arguments, code=0, input=None, **environment):
        done = CliRunner().invoke(
            app,
            list(map(str, arguments)),
            input=input,
            env=self._environment | environment,
            catch_exceptions=False,
        )
        assert done.exit_code == code, done.output
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def table(self, *arguments, **options):
        return list(csv.DictReader(io.StringIO(self.run(*arguments, **options).stdout)))

    def file(self, content, name=None):
        path = self.directory / (name or f"{uuid.uuid4().hex}.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path
