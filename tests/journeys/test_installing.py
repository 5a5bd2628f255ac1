"""Installing as users do: from a wheel, from git, and by the Dockerfile's steps outside Docker."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import requests
from playwright.sync_api import expect

from tests.deploy.stage import IMAGE_COMMAND, Container, Stage, instructions
from tests.support.examples import cases
from tests.support.needs import ROOT, program
from tests.support.programs import Costboard
from tests.support.servers import free_port

pytestmark = [pytest.mark.installs, pytest.mark.xdist_group("installing")]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def repository(folder):
    program("git")
    return f"git+file://{ROOT}"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """The tests share it, so the dependencies are installed once."""
    subprocess.run([sys.executable, "-m", "venv", venv := tmp_path_factory.mktemp("venv")], check=True)
    return venv


@pytest.fixture
def programs(venv):
    """Those of the virtual environment, without Costboard."""
    subprocess.run([venv / "bin/pip", "uninstall", "-q", "-y", "costboard"], check=True)
    return venv / "bin"


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Shared too, so that the demo is loaded once."""
    return tmp_path_factory.mktemp("installed") / "data"


@pytest.mark.parametrize("source", cases(wheel, repository))
def test_an_installed_costboard_serves_the_styled_demo_from_another_folder(source, programs, data_dir, tmp_path, page):
    install = [programs / "pip", "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([*install, source(tmp_path)], check=True)
    command = [str(programs / "costboard")]
    Costboard(data_dir, command, COSTBOARD_DEMO="1")("demo", "load", "--days", 1)  # or the page would wait for 90
    with Costboard(data_dir, command).serving("--demo") as server:
        page.goto(server.url)
        page.locator(".plot .bars").first.wait_for(timeout=240_000)
        expect(page.locator(".figures .card").first).to_have_css("border-radius", "12px")
        expect(page.get_by_text("Demo data.")).to_be_visible()
        assert server.setup_url is None


def test_what_the_image_installs_serves_pages_and_their_files_with_no_data_folder(tmp_path, postgres, programs):
    """By the Dockerfile's steps. It comes last, since it adds the production extras, which the others must not need."""
    (source := tmp_path / "source").mkdir()
    for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    quicker = os.environ | {"PIP_COMPILE": "0"}  # what is imported is compiled then
    for step in instructions("RUN"):
        if "/opt/costboard" in step:
            here = step.replace("/opt/costboard", str(programs.parent)).replace("python ", f"{sys.executable} ")
            subprocess.run(here, shell=True, check=True, cwd=source, env=quicker)
    shutil.rmtree(source)

    port = free_port()
    env = {"DATABASE_URL": postgres.database(migrated=False), "COSTBOARD_SECRET_KEY": "k"}
    with Stage(tmp_path, {"8000": port}, programs=programs) as stage:
        stage.costboard(web := Container("web", IMAGE_COMMAND, env), "migrate")
        stage.start(web)
        stage.wait_for(web, lambda: "Booting worker" in stage.log("web"))
        page = requests.get(f"http://127.0.0.1:{port}/sign-in/", timeout=60).text
        files = re.findall(r'"(/static/[^"]+)"', page)
        assert files
        for path in (*files, "/static/plotly/plotly.min.js", "/readyz"):
            assert requests.get(f"http://127.0.0.1:{port}{path}", timeout=60).status_code == 200, path
