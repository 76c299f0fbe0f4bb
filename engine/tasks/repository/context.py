"""What a model is told of the repository: the goal, the rules, and the code around the targets."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from ...programs.languages import language_of
from ...programs.regions import split_lines
from .probes import parse
from .spec import RepositorySpec
from .syntax import Definition, Source, bound_names, definitions, used_names
from .targets import Targets

MAX_SECTION = 3000
"""Characters, so that a prompt stays small however large the repository is."""
MAX_BODY_LINES = 25
MAX_CALLER_LINES = 15
"""Of a longer caller, only the lines around the call are shown."""
MAX_FILES_PARSED = 40

_DEFINITION = re.compile(r"^(?!\s|static\b)[\w *&:<>]{0,100}?\b([A-Za-z]\w{2,})\(", re.M)
"""A function's header at the left margin, in most languages."""
_WORD = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|[^\s"'=<>|&;()]+""")


def describe(spec: RepositorySpec, targets: Targets, files: Mapping[str, bytes]) -> str:
    """`files` are those that a model may be shown."""
    benchmark = named_files(spec.bench, files) - targets.keys()
    tests = {name: text for name, text in files.items() if is_test(name) and name not in benchmark}
    rest = {name: text for name, text in files.items() if name not in tests and name not in benchmark}
    sections = {
        "Code that it uses, which cannot change": _used(targets, files),
        "Its callers": _mentions(targets, files, rest),
        "Some of its tests": _mentions(targets, files, tests),
        "The benchmark": (_listing(name, files[name]) for name in sorted(benchmark) if language_of(name) != "text"),
    }
    shown = [f"## {title}\n\n{_fenced(text)}" for title, parts in sections.items() if (text := _within_limit(parts))]
    return "\n\n".join([_goal(spec, targets), _rules(spec, targets), *shown])


def _goal(spec: RepositorySpec, targets: Targets) -> str:
    what = ", ".join(f"`{'`, `'.join(names)}` in {file}" if names else file for file, names in targets.items())
    if spec.metric:
        aim = (
            f"Change {what} to {spec.direction} `{spec.metric}`, which `{spec.bench}` prints. That value is the score."
        )
    else:
        aim = f"Make {what} faster. The score is the speed-up of `{spec.bench}` over the original, which scores 1."
    return f"{aim}\n\n{spec.goal}".strip()


def _rules(spec: RepositorySpec, targets: Targets) -> str:
    rules = [f"`{spec.test}` must pass."] * bool(spec.test)
    if not spec.metric:
        same = "Behaviour must stay the same for every input: results, exceptions, output and changes to arguments."
        rules += [same] * spec.compare
        rules.append("The gain must hold on inputs other than the benchmark's, and in a fresh process.")
        rules += ["Do not keep results from one call for another."] * (not spec.allow_caching)
    if any(targets.values()):
        rules.append(
            "The program is an excerpt, which is put back into its file, so all of the file's names are in scope. "
            "You may add imports, and helpers under new names."
        )
    rules.append("Use only packages that the project already uses. Keep its style, its comments and its signatures.")
    return "\n".join(f"- {rule}" for rule in rules)


def _used(targets: Targets, files: Mapping[str, bytes]) -> Iterator[str]:
    for file, names in targets.items():
        if not (source := parse(file, files[file])):
            yield from _included(file, targets, files)
            continue
        nodes = [found for name in names if (found := source.find(name))]
        used = used_names(*nodes) if names else used_names(source.tree)
        for owner in dict.fromkeys(name.rpartition(".")[0] for name in names if "." in name):
            members = [each for each in getattr(source.find(owner), "body", ()) if each not in nodes]
            if outlines := list(_outlines(source, members, used | {"__init__"})):
                yield "\n".join([f"class {owner}:", *outlines])
        if names:
            yield from _outlines(source, [each for each in source.tree.body if each not in nodes], used)
        for node in source.tree.body:
            if isinstance(node, ast.ImportFrom) and bound_names(node) & used:
                yield from _imported(file, node, used, files)


def _imported(file: str, node: ast.ImportFrom, used: set[str], files: Mapping[str, bytes]) -> Iterator[str]:
    package = file.split("/")[: -node.level] if node.level else []
    path = "/".join([*package, *(node.module or "").split(".")]).strip("/")
    for name in (f"{root}{path}{end}" for root in ("", "src/") for end in (".py", "/__init__.py")):
        if name in files and (source := parse(name, files[name])):
            wanted = {alias.name for alias in node.names if bound_names(alias) & used}
            yield from (f"# {name}\n{text}" for text in _outlines(source, source.tree.body, wanted))


def _included(file: str, targets: Targets, files: Mapping[str, bytes]) -> Iterator[str]:
    """The project's own headers."""
    for header in re.findall(r'^#\s*include "(.+)"', files[file].decode(errors="replace"), re.M):
        for name in (name for name in files if f"/{name}".endswith(f"/{header}") and name not in targets):
            yield f"// {name}\n{files[name].decode(errors='replace').strip()[: MAX_SECTION // 2]}"


def _outlines(source: Source, body: Sequence[ast.stmt], names: set[str]) -> Iterator[str]:
    for node in body:
        if bound_names(node) & names and not isinstance(node, ast.Import | ast.ImportFrom):
            yield _outline(source, node)


def _outline(source: Source, node: ast.stmt) -> str:
    """A definition has only the first line of its docstring, and a long one no body."""
    lines, indent = source.text(node), "".join(source.indentation(node))
    if isinstance(node, Definition) and node.body[0].lineno > node.lineno:
        first, summary = source.span(node.body[0], comments=True), ast.get_docstring(node)
        body = source.lines[first.stop if summary else first.start : source.span(node).stop]
        if len(body) > MAX_BODY_LINES:
            methods = definitions(node.body) if isinstance(node, ast.ClassDef) else ()
            body = [f"{source.lines[each.lineno - 1]} ..." for each in methods] or [f"{indent}..."]
        lines = lines[: first.start - source.span(node).start]
        lines += [f'{indent}"""{summary.splitlines()[0]}"""', *body] if summary else body
    return "\n".join(line[:200] for line in lines[: MAX_BODY_LINES + 10])


def _mentions(targets: Targets, files: Mapping[str, bytes], others: Mapping[str, bytes]) -> Iterator[str]:
    """The Python functions among `others` that name a target, and the lines in other languages that do."""
    for file, names in targets.items():
        defined = (match[1] for match in _DEFINITION.finditer(files[file].decode(errors="replace")))
        wanted = {name.rpartition(".")[2] for name in names} or set(islice(defined, 200)) - {"main"}
        pattern = re.compile(rf"\b({'|'.join(map(re.escape, wanted))})\b".encode())
        code = [name for name in others if wanted and language_of(name) != "text" and (names or name not in targets)]
        found = (name for name in sorted(code, key=lambda name: name != file) if pattern.search(others[name]))
        for name in islice(found, MAX_FILES_PARSED):
            if source := parse(name, others[name]):
                yield from _callers(name, source, wanted, targets.get(name, ()))
            else:
                lines = islice(filter(pattern.search, others[name].splitlines()), 5)
                yield "\n".join(f"{name}: {line.decode(errors='replace').strip()[:200]}" for line in lines)


def _callers(file: str, source: Source, wanted: set[str], targets: Sequence[str]) -> Iterator[str]:
    for name in source.names():
        node = source.find(name)
        if not node or isinstance(node, ast.ClassDef) or {name, name.partition(".")[0]} & {*targets}:
            continue
        uses = [
            each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute) and used_names(each) & wanted
        ]
        if uses:
            span, at = source.span(node), min(each.lineno for each in uses) - 1
            lines = source.text(node)
            if len(span) > MAX_CALLER_LINES:
                around = source.lines[max(node.lineno, at - 3) : min(span.stop, at + 5)]
                lines = [source.lines[node.lineno - 1], "".join(source.indentation(node)) + "...", *around]
            yield "\n".join([f"# {file}", *(line[:200] for line in lines)])


def _listing(name: str, content: bytes) -> str:
    return "\n".join([f"# {name}", *(line[:200] for line in split_lines(content.decode(errors="replace")))])[
        :MAX_SECTION
    ]


def is_test(file: str) -> bool:
    return bool(re.search(r"(^|/)(tests?/|test_|conftest)|(^|[_/])tests?\.\w+$", file))


def named_files(command: str, names: Iterable[str]) -> set[str]:
    """The files that a command names, by path, by folder or as a Python module."""
    words = [re.sub(r"^\./|::.*|/$", "", word) for word in (*_WORD.findall(command), *re.findall(r"[\w./-]+", command))]
    modules = [f"{root}{word.replace('.', '/')}.py" for word in words for root in ("", "src/")]
    paths, folders = {*words, *modules}, tuple(f"{word}/" for word in words)
    return {name for name in names if name in paths or name.startswith(folders)}


def _within_limit(parts: Iterable[str]) -> str:
    kept, room = [], MAX_SECTION
    for part in dict.fromkeys(islice(parts, 50)):
        if len(part) <= room:
            kept.append(part)
            room -= len(part)
    return "\n\n".join(kept)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
