"""The release workflow: its lint, and those of its own steps that need neither Docker nor GitHub."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.support.needs import ROOT, program

PATH = ROOT / ".github/workflows/release.yml"
WORKFLOW = yaml.safe_load(PATH.read_text())
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
REGISTRY = "registry.example.com/finops"


def run_step(name, folder, **variables):
    (script,) = (step["run"] for step in WORKFLOW["jobs"]["build"]["steps"] if step.get("id") == name)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "REGISTRY": REGISTRY, **variables}
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env, capture_output=True, text=True
    )


def test_actionlint_finds_nothing():
    command = [program("actionlint"), "-shellcheck", program("shellcheck"), PATH]
    found = subprocess.run(command, capture_output=True, text=True)
    assert (found.stdout, found.returncode) == ("", 0)


def test_only_jobs_without_the_source_can_write():
    assert WORKFLOW["permissions"] == {}
    for job in WORKFLOW["jobs"].values():
        can_write = "write" in job.get("permissions", {}).values() or "secrets." in str(job)
        assert can_write != ("actions/checkout" in str(job))


@pytest.mark.parametrize(
    ("tag", "registry", "written"),
    [(f"v{VERSION}", REGISTRY, f"VERSION={VERSION}\n"), ("v99.0.0", REGISTRY, ""), (f"v{VERSION}", "", "")],
)
def test_the_tag_must_be_the_version_of_the_package(tmp_path, tag, registry, written):
    (env := tmp_path / "env").touch()
    files = {"GITHUB_ENV": str(env), "GITHUB_OUTPUT": str(tmp_path / "output")}
    done = run_step("version", ROOT, GITHUB_REF_NAME=tag, REGISTRY=registry, **files)
    assert (done.returncode == 0, env.read_text()) == (bool(written), written)


def test_every_chart_is_packaged_with_the_version_and_the_published_image(tmp_path):
    program("helm")
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    assert run_step("charts", tmp_path, VERSION="7.8.9").stderr == ""
    for source in ROOT.glob("deploy/*/Chart.yaml"):
        name = source.parent.name
        with tarfile.open(tmp_path / f"dist/charts/{name}-7.8.9.tgz") as archive:
            chart, values = (yaml.safe_load(archive.extractfile(f"{name}/{one}.yaml")) for one in ("Chart", "values"))
        image = values["image"]
        assert (chart["appVersion"], image["repository"], image["tag"]) == ("7.8.9", f"{REGISTRY}/costboard", "")
        assert yaml.safe_load(source.read_text())["appVersion"] == VERSION  # for those who install from a checkout


@pytest.mark.installs
def test_the_wheel_is_built(tmp_path):
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("clusters", "costboard", "pricing", "static", "templates"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    assert run_step("wheel", tmp_path).returncode == 0
    with zipfile.ZipFile(tmp_path / f"dist/wheel/costboard-{VERSION}-py3-none-any.whl") as wheel:
        assert "costboard/templates/base.html" in wheel.namelist()
