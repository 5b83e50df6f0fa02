"""The package as users install it, outside the checkout."""

import shutil
import sys

import pytest

from tests.support.chat import ASK
from tests.support.programs import BIN, ROOT, execute, find


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_switches_on_by_the_variable_and_runs_the_demo(model, tmp_path, form):
    source, uv = tmp_path / "source", (BIN / "uv", "--offline", "--quiet")
    shutil.copytree(ROOT / "otel_llm", source / "otel_llm", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "otel_llm_startup.pth"):
        shutil.copy(ROOT / name, source)
    if form == "wheel":
        execute(*uv, "build", "--out-dir", tmp_path / "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "."],
        ):
            execute(find("git"), *step, cwd=source)
        package = f"otel-llm @ git+file://{source}"
    execute(*uv, "venv", "--python", sys.executable, tmp_path / "env")
    # The versions of this environment, which uv therefore has in its cache.
    (pins := tmp_path / "pins").write_text(
        execute(*uv[:2], "pip", "freeze", "--exclude-editable", "-p", BIN.parent).stdout
    )
    execute(*uv, "pip", "install", "--python", tmp_path / "env", "--constraint", pins, package, "httpx")
    shutil.rmtree(source)

    installed = tmp_path / "env" / "bin"
    assert (
        "recording to" in execute(installed / "python", "-c", ASK + "ask()", cwd=tmp_path, OTEL_LLM_ENABLED="1").stderr
    )
    assert "52 calls" in execute(installed / "otel-llm", "demo", cwd=tmp_path).stdout
