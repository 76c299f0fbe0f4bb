"""How to start each agent with no login and no questions, and with the gateway as its only server."""

import os
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ....paths import expanded
from ...errors import InputError, SetupError, unknown

# Each runs in `sh`, with the agent's program in "$@" and the prompt on standard input. Every value that it
# takes from the environment is evolog's own, but for $EVOLOG_MODEL, which is only ever used as one word.
_COMMON = """
export PATH="$HOME/.bin:$PATH" ANTHROPIC_BASE_URL="$EVOLOG_SERVER" OPENAI_BASE_URL="$EVOLOG_SERVER/v1"
mkdir "$HOME/.tmp"; export TMPDIR="$HOME/.tmp"
"""
_CLAUDE = """
unset OPENAI_API_KEY
export IS_SANDBOX=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_TMPDIR="$TMPDIR"
export API_TIMEOUT_MS=86400000 BASH_DEFAULT_TIMEOUT_MS=86400000 BASH_MAX_TIMEOUT_MS=86400000
exec "$@" --print --bare --no-session-persistence --permission-mode bypassPermissions --model "$EVOLOG_MODEL"
"""
_CODEX = r"""
mkdir "$HOME/.codex"
cat > "$HOME/.codex/config.toml" <<END
model_provider = "evolog"
approval_policy = "never"
web_search = "disabled"
check_for_update_on_startup = false
allow_login_shell = false
[model_providers.evolog]
name = "evolog"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
stream_idle_timeout_ms = 86400000
END
exec "$@" exec --ephemeral --skip-git-repo-check --sandbox danger-full-access --model "$EVOLOG_MODEL" -
"""
_OPENCODE = """
export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
case $EVOLOG_API in
    messages) client=anthropic ;; responses) client=openai ;; *) client=openai-compatible ;;
esac
export OPENCODE_CONFIG_CONTENT='{"provider": {"evolog": {"npm": "@ai-sdk/'$client'", "models": {"model": {}},
    "options": {"baseURL": "'$OPENAI_BASE_URL'", "apiKey": "'$OPENAI_API_KEY'"}}}}'
exec "$@" run --auto --title evolog --model evolog/model
"""
_PI = """
case $EVOLOG_API in
    messages) api=anthropic-messages url=$ANTHROPIC_BASE_URL ;;
    responses) api=openai-responses url=$OPENAI_BASE_URL ;;
    *) api=openai-completions url=$OPENAI_BASE_URL ;;
esac
export PI_CODING_AGENT_DIR="$HOME/.pi"; mkdir "$PI_CODING_AGENT_DIR"
cat > "$PI_CODING_AGENT_DIR/models.json" <<END
{"providers": {"evolog": {"baseUrl": "$url", "apiKey": "$OPENAI_API_KEY", "api": "$api", "models": [{"id": "model"}]}}}
END
exec "$@" --print --offline --no-session --model evolog/model
"""


@dataclass(frozen=True)
class Preset:
    script: str
    package: str = ""
    api: str | None = None
    """The one API that it speaks, if it has no choice."""


PRESETS = {
    "claude": Preset(_CLAUDE, "@anthropic-ai/claude-code", "messages"),
    "codex": Preset(_CODEX, "@openai/codex", "responses"),
    "opencode": Preset(_OPENCODE, "opencode-ai"),
    "pi": Preset(_PI, "@earendil-works/pi-coding-agent"),
}


@dataclass(frozen=True)
class Launcher:
    argv: list[str]
    read: list[Path]
    """The agent's own program."""
    api: str | None


def launcher(name: str, programs: Collection[str], python: str) -> Launcher:
    """`programs` are the names of the candidate's files, which in a command mean the agent's copies."""
    if name.startswith("command:"):
        preset, words = Preset('exec "$@"'), _words(name)
    elif name in PRESETS:
        preset, words = PRESETS[name], [name]
    else:
        raise unknown("agent", name, [*PRESETS, "command:CMD"])
    # As in any job, `python` is the task's. The one on PATH may be a shim, whose files the sandbox hides.
    if (found := shutil.which(python if words[0] in ("python", "python3") else expanded(words[0]))) is None:
        advice = f"Install it with `npm install -g {preset.package}`." if preset.package else "Check it, and PATH."
        raise SetupError(f"The agent's program, {words[0]}, was not found. {advice}")
    files = {word: expanded(word).absolute() for word in words[1:] if word not in programs}
    files = {word: path for word, path in files.items() if os.path.isfile(path)}  # noqa: PTH113
    program = Path(found).absolute()
    argv = ["sh", "-c", _COMMON + preset.script, "sh", str(program), *(str(files.get(w, w)) for w in words[1:])]
    return Launcher(argv, [program, *_installation(program), *files.values()], preset.api)


def _words(name: str) -> list[str]:
    try:
        words = shlex.split(name.removeprefix("command:"))
    except ValueError as error:
        raise InputError(f"Cannot read --agent {name}: {error}. Check its quotes.") from None
    if not words or {"|", "&&", "||", ";", "<", ">"} & set(words):
        raise InputError("--agent command: takes a program and its arguments. For a shell, write command:sh -c '…'.")
    return words


def _installation(program: Path) -> list[Path]:
    """The packages that npm, pipx or uv installed a program with."""
    for folder in reversed(program.resolve().parents):
        if folder.name == "node_modules":
            return [folder]
    for prefix in (program.parent.parent, program.resolve().parent.parent):
        if (prefix / "pyvenv.cfg").exists():
            python = (prefix / "bin/python").resolve()
            paths = [prefix / "bin", prefix / "lib", prefix / "pyvenv.cfg", prefix / "bin/python"]
            return [path for path in (*paths, python.parent.parent / "lib") if path.exists()]
    return []
