"""Follows a Dockerfile without an engine, in a directory that stands for the image's root.

This shows that the steps install and start the service. It shows nothing about the base image,
whose Python is replaced by the one that runs the tests, nor about users and permissions.
Whatever it does not understand is an error, so that no step passes unseen.
"""

import json
import os
import re
import shlex
import shutil
import string
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tests.support.shared import ROOT

RUNNABLE = {"python", "pip", "mkdir"}
NEEDS_ROOT = {"useradd", "chown"}
DECLARATIONS = {"USER", "VOLUME", "EXPOSE", "HEALTHCHECK", "CMD"}


@dataclass
class Stage:
    base: str
    name: str
    steps: list[tuple[str, str]] = field(default_factory=list)

    def all(self, instruction):
        return [argument for each, argument in self.steps if each == instruction]

    def last(self, instruction):
        return self.all(instruction)[-1]

    def commands(self):
        return [command for argument in self.all("RUN") for command in _commands(argument)]

    def variables(self):
        return dict(pair.split("=", 1) for each in self.all("ENV") for pair in shlex.split(each))


def stages():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    text = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    found = []
    for line in filter(str.strip, text.replace("\\\n", "").splitlines()):
        instruction, argument = line.split(maxsplit=1)
        if instruction == "FROM":
            base, _, name = argument.partition(" AS ")
            found.append(Stage(base, name))
        else:
            found[-1].steps.append((instruction, argument))
    return found


def host_environment():
    """Keeps what tells pip where its index is, and drops what could lead back to the checkout."""
    dropped = ("BAYESD_", "PYTHON", "PYTEST_", "VIRTUAL_ENV", "TEST_BAYESD", "GIT_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    # Compiling every module of every dependency would double an install's time. 0 is pip's "on".
    return kept | {"PIP_NO_COMPILE": "0"}


def run(command, *, cwd, env=None):
    done = subprocess.run(
        command, cwd=cwd, env=env or host_environment(), capture_output=True, text=True, timeout=480
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Image:
    def __init__(self, directory: Path):
        self.directory = directory
        self.root = directory / "root"
        self.stages = stages()
        self.final = self.stages[-1]

    def build(self):
        _copy_context(self.directory / "context")
        (self.directory / "base").mkdir()
        (self.directory / "base/python").symlink_to(Path(sys.executable).resolve())
        for stage in self.stages:
            self.root.mkdir()
            self._follow(stage)
            if stage is not self.final:
                # Every stage is built at the same path, as a venv cannot be moved to another.
                self.root.rename(self.directory / f"stage-{stage.name}")

    def path(self, inside, workdir="/"):
        return self.root / PurePosixPath(workdir, inside).relative_to("/")

    def environment(self, stage=None, **overrides):
        """What a process in the image sees. The overrides are those of `docker run -e`."""
        environment = host_environment()
        # Not the tests' own PATH, on which the checkout's bayesd may be.
        environment["PATH"] = f"{self.directory / 'base'}{os.pathsep}{os.defpath}"
        for name, value in (stage or self.final).variables().items():
            environment[name] = string.Template(self._remap(value)).substitute(environment)
        return environment | overrides

    def command(self):
        """Only the JSON form parses, and only with it does SIGTERM reach the server."""
        return json.loads(self.final.last("CMD"))

    def health_check(self):
        return json.loads(self.final.last("HEALTHCHECK").partition("CMD ")[2])

    def _follow(self, stage):
        workdir = "/"
        so_far = Stage(stage.base, stage.name)
        for instruction, argument in stage.steps:
            so_far.steps.append((instruction, argument))
            if instruction == "WORKDIR":
                workdir = PurePosixPath(workdir, argument)
                self.path(workdir).mkdir(parents=True, exist_ok=True)
            elif instruction == "COPY":
                self._copy(argument.split(), workdir)
            elif instruction == "RUN":
                for command in _commands(argument):
                    self._run(command, workdir, self.environment(so_far))
            else:
                assert instruction in DECLARATIONS | {"ENV"}, f"cannot follow {instruction}"

    def _copy(self, words, workdir):
        origin = self.directory / "context"
        if words[0].startswith("--from="):
            origin = self.directory / f"stage-{words.pop(0).removeprefix('--from=')}"
        *sources, destination = words
        assert len(sources) == 1 or destination.endswith("/"), "several sources need a directory"
        for source in sources:
            _copy(origin / source.lstrip("/"), self.path(destination, workdir), destination)

    def _run(self, command, workdir, environment):
        program = PurePosixPath(command[0]).name
        if program in NEEDS_ROOT:
            return
        assert program in RUNNABLE, f"cannot follow RUN {program} outside a container"
        words = []
        for word in command:
            if "*" in word:
                pattern = self.path(word, workdir)
                words += sorted(pattern.parent.glob(pattern.name)) or [pattern]
            else:
                words.append(self._remap(word))
        run(words, cwd=self.path(workdir), env=environment)

    def _remap(self, text):
        return re.sub(r"(?:^|(?<=[=:]))/", lambda _: f"{self.root}/", text)


def _commands(argument):
    return [shlex.split(command) for command in argument.split("&&")]


def _copy(source, target, as_written=""):
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        (target if as_written.endswith("/") else target.parent).mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def _copy_context(context):
    """Understands a .dockerignore that ignores everything, then lists what to keep."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    first, *rules = [line for line in lines if line and not line.startswith("#")]
    assert first == "*"
    for rule in rules:
        if rule.startswith("!"):
            _copy(ROOT / rule[1:], context / rule[1:])
        else:
            for ignored in list(context.glob(rule)):
                shutil.rmtree(ignored) if ignored.is_dir() else ignored.unlink()
