"""Problems that are built and run as commands, Frontier-CS folders among them."""

import shutil

import pytest

from evolog.engine.errors import InputError
from evolog.engine.tasks.loading import load_task
from support.tasks import as_saved_on_windows, load, score_once, scoring, write

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")

HEADER = {"judge/include/testlib.h": "#include <stdio.h>\n#include <unistd.h>\n"}
PROBLEM = {
    "statement.txt": "Print a number up to the answer.",
    "config.yaml": "type: default\nchecker: chk.cc\ncheker_type: x\ntime: 20s\nmemory: 256m\nsubtasks:\n- n_cases: 3\n",
    "chk.cc": """
        #include "testlib.h"
        int main(int, char** argv) {
            double given, best; char word[99] = "";
            FILE* output = fopen(argv[2], "r");
            fscanf(fopen(argv[3], "r"), "%lf", &best);
            if (fscanf(output, "%lf", &given) != 1) { fgets(word, 99, output); fprintf(stderr, "%s?", word); return 1; }
            if (given > best) { fprintf(stderr, "too large"); return 1; }
            if (given == best) return 0;
            fprintf(stderr, "Ratio: %e, RatioUnbounded: 9", given / best);
            return 7;
        }
    """,
    **{f"testdata/{name}.in": f"{n}\n" for n, name in enumerate((1, 2, 10), 1)},
    **{f"testdata/{name}.ans": "4\n" for name in (1, 2, 10)},
}
INTERACTOR = """
    #include "testlib.h"
    int main(int, char** argv) {
        int secret, guess = 0;
        fscanf(fopen(argv[1], "r"), "%d", &secret);
        for (int asked = 1; asked <= 5 && scanf("%d", &guess) == 1; asked++) {
            printf("%d\\n", guess == secret); fflush(stdout);
            if (guess == secret) { fprintf(stderr, "Ratio: %f", 1.0 / asked); return 7; }
        }
        char word[99] = "";
        fprintf(stderr, "not found %s", feof(stdin) || guess == 2 ? word : fgets(word, 99, stdin));
        return 1;
    }
"""


def cpp(body):
    return f"#include <stdio.h>\nint main() {{ int n = 0; {body} }}\n"


def checkout(tmp_path, files):
    return write(write(tmp_path, HEADER) / "problems/7", files)


async def test_a_default_problem(tmp_path):
    loaded = load(checkout(tmp_path / "é b", PROBLEM | as_saved_on_windows(dict([*PROBLEM.items()][:3]))))
    assert (loaded.task.name, loaded.task.language, loaded.task.cases) == ("frontier-cs-7", "cpp", 3)
    checkout(tmp_path, PROBLEM)
    async with scoring(loaded) as score:
        double = cpp('scanf("%d", &n); printf("%d", 2 * n);')
        outcome = await score(double, earlier=await score(double, cases=(1,)))
        assert (outcome.score, outcome.cases) == (50, (50, 100, 0)) and "too large" in outcome.feedback

        cheats = cpp(f"""scanf("%d", &n);
            if (n == 1) puts("Ratio: 1.0");
            if (n == 2) {{ fputs("Ratio: 1.0", stderr); return 1; }}
            if (n == 3 && (fopen("testdata/10.ans", "r") || fopen("{tmp_path}/problems/7/chk.cc", "r"))) puts("4");""")
        assert (await score(cheats)).cases == (0, 0, 0)

        broken = await score(cpp("missing();"))
        assert (broken.status, broken.fault) == ("crashed", "")
        assert "solution.cpp:2" in broken.feedback and "missing" in broken.feedback


async def test_an_interactive_problem(tmp_path):
    config = "type: interactive\ninteractor: interactor.cc\ntime: 20s\n"
    loaded = load(checkout(tmp_path, PROBLEM | {"config.yaml": config, "interactor.cc": INTERACTOR}))
    async with scoring(loaded) as score:
        upwards = cpp('for (int g = 1; !n; g++) { printf("%d\\n", g); fflush(stdout); scanf("%d", &n); }')
        assert (await score(upwards)).cases == pytest.approx((100, 50, 100 / 3), abs=1e-3)
        stubborn = await score(cpp('while (!n) { puts("2"); fflush(stdout); scanf("%d", &n); }'))
        assert stubborn.metrics["failed_share"] == 0
        assert stubborn.cases == (0, 100, 0) and "not found" in stubborn.feedback
        quoted = await score(cpp('puts("Ratio: 1.0");'))
        assert quoted.cases == (0, 0, 0) and "not found Ratio: 1.0" in quoted.feedback


def test_testlib_is_found_or_asked_for(tmp_path):
    problem = write(tmp_path / "alone", PROBLEM)
    with pytest.raises(InputError, match=r"--set task\.testlib"):
        load(problem)
    header = write(tmp_path / "elsewhere", HEADER) / "judge/include/testlib.h"
    for place in (header, header.parent):
        assert "testlib.h" in load(problem, testlib=str(place)).task.files
    start = write(tmp_path, {"mine.cpp": "// mine\n"}) / "mine.cpp"
    loaded = load_task(str(start), problem, overrides={"testlib": str(header)})
    assert loaded.contents[loaded.task.initial] == b"// mine\n"


SHELL = {
    "task.toml": """
        program = "solve.sh"
        build = "mkdir out && cat prelude.sh solve.sh > out/run"
        run = "sh out/run"
        readable = ["prelude.sh"]
        inputs = ["cases/*.in"]
    """,
    "prelude.sh": "read n\n",
    "solve.sh": "echo $((n * n))\n",
    "cases/a.in": "3\n",
    "cases/a.out": "9\n",
    "cases/b.in": "4\n",
    "cases/b.out": "15\n",
    "checker.py": """
        def check(output, instance, path):
            return {"score": output == open(path[:-2] + "out").read(), "metrics": {"n": int(instance)}}
    """,
}


async def test_any_language_with_a_python_checker(tmp_path):
    async with scoring(load(write(tmp_path, SHELL), cpu_seconds=0.1, answer_mb=1)) as score:
        outcome = await score()
        assert (outcome.cases, outcome.metrics) == ((1, 0), {"n": 3.5})
        assert (await score("head -c 2000000 /dev/zero")).feedback.endswith("larger than the limit of 1 MB.")
        spin = "python -c 'import time\nwhile time.process_time() < 0.2: pass'"
        assert (await score(spin)).status == "timeout"
    assert "no-such-compiler" in (await score_once(load(tmp_path, build="no-such-compiler solve.sh"))).fault
