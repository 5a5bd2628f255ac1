import io
import json
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from tests.support.objects import DAY, T0


@pytest.fixture
def config(run, tmp_path, monkeypatch, time_machine):
    """Runs `costboard config ACTION` on a text, on 2 September 2026."""
    time_machine.move_to(T0 + DAY, tick=False)
    monkeypatch.chdir(tmp_path)

    def config(action, text, *flags):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        out, err, code, error = io.StringIO(), io.StringIO(), 0, ""
        try:
            call_command("config", action, "c.yaml", *flags, stdout=out, stderr=err)
        except CommandError as failure:
            code, error = failure.returncode, str(failure)
        answer = json.loads(out.getvalue()) if "json" in flags and code != 1 else None
        return SimpleNamespace(code=code, error=error, out=out.getvalue(), err=err.getvalue(), json=answer)

    return config


@pytest.fixture
def apply(config):
    """Applies a text that must be accepted, and returns each change's action, section and name."""

    def apply(text, *flags):
        done = config("apply", text, "--format", "json", *flags)
        assert not done.code, done.error
        return [(one["action"], one["section"], one["name"]) for one in done.json["changes"]]

    return apply
