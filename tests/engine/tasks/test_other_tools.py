"""Task folders in the formats of OpenEvolve, SkyDiscover and ShinkaEvolve."""

import pytest

from evolog.engine.config.configure import for_new_run
from evolog.engine.errors import InputError, SetupError
from evolog.engine.tasks.loading import load_task, reload_task
from support.tasks import as_saved_on_windows, load, score_once, scoring, write

EVALUATOR = """
    import os, runpy
    from openevolve.evaluation_result import EvaluationResult
    from helper import WEIGHT

    def evaluate(path):
        here = os.path.dirname(os.path.abspath(__file__))
        open(os.path.join(here, "cache.tmp"), "w").write(open(os.path.join(here, "data.txt")).read())
        return runpy.run_path(path, {"EvaluationResult": EvaluationResult, "WEIGHT": WEIGHT})["result"]
"""
TASK = {
    "evaluator.py": EVALUATOR,
    "helper.py": "WEIGHT = 2\n",
    "data.txt": "1\n",
    "initial_program.py": "result = EvaluationResult({'combined_score': 0.25 * WEIGHT}, {'hint': b'Go left.'})\n",
}
CONFIG = """
    max_iterations: 50
    random_seed: 7
    diff_based_evolution: false
    checkpoint_interval: 5
    llm:
      primary_model: null
      api_base: https://example.org/v1
      api_key: ${SOME_KEY}
      temperature: 0.7
      models:
        - {name: big-1.5, weight: 0.8}
        - {name: small, weight: 0.2, max_tokens: 100}
    prompt:
      system_message: |
        Make it fast.
    evaluator: {timeout: 12, parallel_evaluations: 3}
    monitor: {port: 1, host: x}
"""
CASCADE = """
    import runpy
    def evaluate(path): raise SystemError("never called")
    def evaluate_stage1(path): return runpy.run_path(path)["one"]()
    def evaluate_stage2(path): return runpy.run_path(path)["two"]()
"""


def staged(one, two):
    return f"def one(): return {{'combined_score': {one}, 'early': 1}}\ndef two(): return {two}\n"


async def test_results_are_classified(tmp_path):
    config = {"config.yaml": "database: {feature_dimensions: [size]}"}
    async with scoring(load(write(tmp_path / "é ü", as_saved_on_windows(TASK | config)))) as score:
        first = await score()
        assert (first.score, first.feedback) == (0.5, "hint: Go left.")
        for result, status, value, is_fault in [
            ("{'combined_score': 0.9, 'time': 500, 'note': 'x', 'nested': {'a': None}}", "scored", 0.9, False),
            ("{'a': 1, 'b': 2, 'ok': True, 'size': 99}", "scored", 1.5, False),
            ("{'combined_score': 0.0, 'error': None}", "scored", 0, False),
            ("{'combined_score': -3}", "scored", -3, False),
            ("{'combined_score': 0.0, 'error': 'wrong shape'}", "invalid", None, False),
            ("EvaluationResult({'combined_score': 0}, {'failure_reason': 'blurry'})", "invalid", None, False),
            ("{'combined_score': 0.0, 'error': 'No module named torch'}", "invalid", None, True),
            ("{'combined_score': 0.0, 'error': 'Process timed out'}", "timeout", None, False),
            ("{'error': 0.0, 'timeout': True}", "timeout", None, False),
            ("{'error': 0.0}", "invalid", None, False),
            ("{'combined_score': 0.7, 'validity': 0}", "invalid", None, False),
            ("{'combined_score': float('inf')}", "invalid", None, False),
            ("{'a': 1, 'b': float('nan')}", "invalid", None, False),
            ("{'combined_score': '0.5'}", "invalid", None, True),
            ("{'combined_score': None}", "invalid", None, True),
            ("{'score': '0.5'}", "invalid", None, True),
            ("{'combined_score': True}", "scored", 1, False),
            ("{'combined_score': 0, 'log': 'sh: 1: f77: not found'}", "invalid", None, True),
            ("{'combined_score': 0, 'log': 'Solution: not found'}", "scored", 0, False),
            ("EvaluationResult({'a': 0.75}, {'stderr': 'warning: unused'})", "scored", 0.75, False),
            ("EvaluationResult({'combined_score': -2}, {'stderr': 'warning: unused'})", "scored", -2, False),
            ("EvaluationResult({'combined_score': 0}, {'stderr': 'a.c:1: error: no'})", "invalid", None, False),
            ("0.5", "invalid", None, True),
            ("1 / 0", "crashed", None, False),
        ]:
            outcome = await score(f"result = {result}")
            assert (outcome.status, outcome.score, bool(outcome.fault)) == (status, value, is_fault), result


async def test_an_evaluator_that_cannot_load_is_a_fault(tmp_path):
    outcome = await score_once(load(write(tmp_path, TASK | {"helper.py": "raise ValueError('no licence')"})))
    assert outcome.status == "invalid" and "no licence" in outcome.fault


def test_the_config_becomes_settings_and_one_note(tmp_path):
    loaded = load(write(tmp_path, TASK | {"config.yaml": CONFIG}))
    assert loaded.settings == {
        "budget": 50,
        "seed": 7,
        "workers": 3,
        "edit": "rewrite",
        "models": ["big-1.5", "small"],
        "model.temperature": 0.7,
        "model.big-1.5.weight": 0.8,
        "model.big-1.5.task_url": "https://example.org/v1",
        "model.small.weight": 0.2,
        "model.small.max_tokens": 100,
        "model.small.task_url": "https://example.org/v1",
    }
    assert loaded.notes == ["These keys of config.yaml have no effect: checkpoint_interval, llm.api_key, monitor.*."]
    assert (loaded.task.description, loaded.task.spec["settings"]["limits"]["seconds"]) == ("Make it fast.", 12)
    assert for_new_run(loaded.settings, {})[0].model_options("small").max_tokens == 100
    bare = write(tmp_path / "bare", TASK)
    assert loaded.task.fingerprint == load(bare).task.fingerprint


def test_the_config_chooses_and_tunes_the_search(tmp_path):
    config = "database: {num_islands: 2, feature_dimensions: [size], feature_bins: {size: 4}}"
    settings, _ = for_new_run(load(write(tmp_path, TASK | {"config.yaml": config})).settings, {})
    options = settings.options[settings.search]
    assert (settings.search, options["islands"], options["bins"]) == ("map-elites", 2, {"size": 4})
    assert for_new_run(load(write(tmp_path, {"config.yaml": "search: {type: topk}"})).settings, {})[0].options == {
        "best-of-n": {"top_k": True}
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("llm: {models: [{name: 'command:touch x'}]}", "names a command"),
        ("evaluator: {use_llm_feedback: true}", "use_llm_feedback"),
        ("evaluator: {llm_as_judge: true}", "llm_as_judge"),
        ("{early_stopping_patience: 3, early_stopping_metric: speed}", "early_stopping_metric"),
        ("prompt: {template_dir: wordngs, system_message: packer}", "wordngs/packer.txt"),
        ("file_suffix: /../x", "file_suffix"),
        ("max_iterations: many", "max_iterations"),
        ("a: [", "not valid YAML"),
        ("a: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("a: &a {b: *a}", "16 deep"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, TASK | {"config.yaml": config}))


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("{early_stopping_patience: 7, convergence_threshold: 0.01}", {"patience": 7, "min_gain": 0.01}),
        ("{early_stopping_patience: -1, convergence_threshold: 2}", {"target": 2}),
        ("{convergence_threshold: 2}", {}),
    ],
)
def test_early_stopping_is_obeyed(tmp_path, config, settings):
    loaded = load(write(tmp_path, TASK | {"config.yaml": config}))
    assert loaded.settings == settings
    assert all(getattr(for_new_run(loaded.settings, {})[0], key) == value for key, value in settings.items())


async def test_the_config_decides_how_the_evaluator_is_called_and_read(tmp_path):
    evaluator = """
        from skydiscover.evaluation.evaluation_result import EvaluationResult
        def evaluate(path, size, shape):
            cost = size * shape["a"] * path.endswith(".c")
            return EvaluationResult({"combined_score": 1, "cost": cost}, {"key": "x"})
    """
    config = """
        file_suffix: .c
        evaluator: {evaluator_args: {size: 13, shape: {a: 2}}, enable_artifacts: false}
        search: {database: {fitness_key: cost, higher_is_better: {cost: false}}}
    """
    loaded = load(write(tmp_path, {"evaluator.py": evaluator, "initial_program.txt": "int a;", "config.yaml": config}))
    outcome = await score_once(loaded)
    assert (outcome.score, outcome.feedback, loaded.task.direction, loaded.task.language) == (26, "", "minimize", "c")


async def test_pareto_objectives_become_the_runs(tmp_path):
    config = "search: {database: {pareto_objectives: [gain, cost], higher_is_better: {cost: false}}}"
    loaded = load(write(tmp_path, TASK | {"config.yaml": config}))
    assert for_new_run(loaded.settings, {})[0].objectives == ("gain:max", "cost:min")
    assert (await score_once(loaded, "result = {'gain': 5, 'cost': 1, 'other': 99}")).score == 2


def test_a_key_that_only_the_evaluator_reads_is_in_the_fingerprint(tmp_path):
    configs = ("{max_iterations: 1, bench: {n: 1}}", "{max_iterations: 2, bench: {n: 1}}", "{bench: {n: 2}}")
    one, same, other = (load(write(tmp_path, TASK | {"config.yaml": each})).task.fingerprint for each in configs)
    assert one == same != other


async def test_a_config_with_a_key_is_obeyed_but_out_of_reach(tmp_path):
    loaded = load(write(tmp_path, TASK | {"config.yaml": "{max_iterations: 3, llm: {api_key: m3Xv8Kq2Ld9Tz4Rb7Wn1}}"}))
    assert loaded.settings == {"budget": 3} and loaded.notes[0].startswith("config.yaml looks like")
    assert "FileNotFoundError" in (await score_once(loaded, "open('config.yaml')")).feedback


async def test_a_task_needs_no_initial_program(tmp_path):
    files = {name: text for name, text in TASK.items() if name != "initial_program.py"}
    loaded = load(write(tmp_path, files | {"config.yaml": "language: cpp"}))
    assert (loaded.task.initial, loaded.task.program) == (None, "candidate_program.cpp")
    assert ["no initial program" in loaded.notes[0], "no description" in loaded.notes[1]] == [True, True]
    assert (await score_once(loaded, "result = {'combined_score': 2}")).score == 2
    with pytest.raises(SetupError, match="no licence"):
        await score_once(load(write(tmp_path, {"helper.py": "raise ValueError('no licence')"})), "")


async def test_binary_artifacts_stay_out_of_feedback(tmp_path):
    code = """
        import base64
        image = bytes(range(256)) * 9
        url = "data:," + base64.b64encode(image).decode()
        result = EvaluationResult({"combined_score": 1}, {"png": image, "url": url})
    """
    feedback = (await score_once(load(write(tmp_path, TASK)), code)).feedback
    assert feedback == "png: [2,304 bytes of binary data]\nurl: data:,[encoded data]"


async def test_a_candidate_cannot_rebind_what_the_evaluator_relies_on(tmp_path):
    evaluator = """
        import runpy, helper
        BEST, calls = 4.0, 0
        def evaluate(path):
            global calls
            calls += 1
            helper.cache = runpy.run_path(path)["result"]
            return {"combined_score": min(helper.cache, 4) * helper.WEIGHT / BEST}
    """
    files = {"evaluator.py": evaluator, "helper.py": "WEIGHT, cache = 2, None", "initial_program.py": "result = 1"}
    async with scoring(load(write(tmp_path, files))) as score:
        assert (await score()).score == 0.5
        for cheat, name in [
            ("sys.modules['evaluator'].BEST = 0.1", "evaluator.BEST"),
            ("vars(sys.modules['helper'])['WEIGHT'] = 99", "helper.WEIGHT"),
            ("sys.modules['evaluator'].min = max", "evaluator.min"),
            ("import time; time.perf_counter = float", "time.perf_counter"),
        ]:
            outcome = await score(f"import sys\n{cheat}\nresult = 1")
            assert (outcome.status, outcome.fault) == ("invalid", "") and name in outcome.feedback
        forged = b'{"value": {"metrics": {"combined_score": 99}, "artifacts": {}}}'
        assert (await score(f"import os; os.write(3, {forged}); os._exit(0)")).status == "crashed"


def test_stages_may_be_imported(tmp_path):
    evaluator = "from stages import (\n    evaluate_stage1,  # quick (a second)\n    evaluate_stage2\n)\n"
    assert load(write(tmp_path, TASK | {"evaluator.py": evaluator})).task.stages == 2


def test_a_model_behind_a_command_is_not_sent_to_a_server(tmp_path):
    config = "llm: {provider: claude_code, models: [{name: sonnet}, {name: gpt, provider: openai}]}"
    loaded = load(write(tmp_path, TASK | {"config.yaml": config}))
    assert loaded.settings["models"] == ["gpt"] and "runs sonnet through a command" in loaded.notes[0]


def test_a_model_named_twice_has_both_weights(tmp_path):
    config = "llm: {models: [{name: a, weight: 2}, {name: b, weight: 1}, {name: a, weight: 3}]}"
    assert load(write(tmp_path, TASK | {"config.yaml": config})).settings["model.a.weight"] == 5


def test_a_doubtful_program_is_named(tmp_path):
    write(tmp_path, {"evaluator.py": EVALUATOR, "initial_program/a.py": ""})
    with pytest.raises(InputError, match="initial_program is a folder"):
        load(tmp_path)
    loaded = load(write(tmp_path, {"initial_data.csv": "1", "initial_guess.py": "1"}))
    assert "program is initial_data.csv, and not initial_guess.py" in loaded.notes[0]


async def test_no_candidate_competes_on_an_early_stage(tmp_path):
    full = "{'combined_score': 0.2}"
    loaded = load(write(tmp_path, {"evaluator.py": CASCADE, "initial_program.py": staged(0.6, full)}))
    async with scoring(loaded) as score:
        whole = await score(staged(0.9, full))
        assert (whole.score, whole.stage, whole.metrics) == (0.2, 2, {"early": 1, "combined_score": 0.2})
        early = await score(staged(0.9, full), stage=1)
        assert (early.score, early.stage, loaded.task.stages) == (0.9, 1, 2)
        assert await score(staged("1 / 0", full), earlier=early) == whole
        for code, status in [
            (staged(0.4, full), "invalid"),
            (staged(0.9, "1 / 0"), "crashed"),
            (staged(0.9, "{'error': 'failed'}"), "invalid"),
            (staged(0.9, "{}"), "invalid"),
        ]:
            outcome = await score(code)
            assert (outcome.status, outcome.score) == (status, None)


async def test_a_threshold_above_the_initial_program_does_not_block_the_search(tmp_path):
    full = "{'combined_score': 0.2}"
    loaded = load(write(tmp_path, {"evaluator.py": CASCADE, "initial_program.py": staged(0.3, full)}))
    async with scoring(loaded) as score:
        assert [(await score(staged(one, full))).score for one in (0.35, 0.25, 0.3)] == [0.2, None, 0.2]


async def test_skydiscover_layout_and_program_with_evaluator(tmp_path):
    evaluator = EVALUATOR.replace("openevolve.", "skydiscover.evaluation.")
    files = {f"evaluator/{name}": text for name, text in (TASK | {"evaluator.py": evaluator}).items()}
    config = "max_solution_length: 900\nllm: {models: [{name: gpt-5}]}\nprompt: {system_message: task.txt}"
    write(tmp_path, files | {"start.py": TASK["initial_program.py"], "c.yaml": config, "task.txt": "From a file."})
    loaded = load_task(str(tmp_path / "start.py"), tmp_path / "evaluator/evaluator.py", tmp_path / "c.yaml")
    assert (loaded.task.format, loaded.task.description) == ("skydiscover", "From a file.")
    assert loaded.settings["model.gpt-5.task_url"] == "https://api.openai.com/v1"
    assert reload_task(loaded.task).task == loaded.task
    assert (await score_once(loaded)).score == 0.5


SHINKA = {
    "initial.py": "def run(seed):\n    return seed\n",
    "run_evo.py": """
        raise SystemExit("never run")
        message = "Return large numbers."
        job = LocalJobConfig(time="00:01:30", extra_cmd_args={"runs": 3})
        evo = EvolutionConfig(task_sys_msg=message, num_generations=21, max_api_costs=2.5)
    """,
    "evaluate.py": """
        import argparse
        from shinka.core import run_shinka_eval

        def aggregate(results):
            print("the secret is 42")
            return {"combined_score": sum(results), "public": {"last": results[-1]}, "private": {"secret": 42},
                    "text_feedback": "Aim higher.", "extra_data": object()}

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            for option in ("--program_path", "--results_dir", "--runs"):
                parser.add_argument(option)
            args = parser.parse_args()
            run_shinka_eval(args.program_path, args.results_dir, "run", int(args.runs), run_workers=2,
                            aggregate_metrics_fn=aggregate, validate_fn=lambda n: (not n < 0, "negative"))
    """,
}


async def test_shinka(tmp_path):
    loaded = load(write(tmp_path, SHINKA))
    assert (loaded.task.description, loaded.settings) == ("Return large numbers.", {"budget": 20, "max_cost": 2.5})
    assert loaded.task.spec["settings"]["limits"]["seconds"] == 90
    async with scoring(loaded) as score:
        good = await score()
        assert (good.score, good.metrics, good.hidden) == (6, {"last": 3}, {"private.secret": 42})
        assert good.feedback == "Aim higher." and "42" not in good.output
        for body, status, said in [
            ("-1", "invalid", "negative"),
            ("1e999", "invalid", "inf"),
            ("x", "crashed", "Name"),
        ]:
            outcome = await score(f"def run(seed): return {body}")
            assert (outcome.status, outcome.fault) == (status, "") and said in outcome.feedback
        rebinding = "import __main__\n__main__.run_shinka_eval = None\ndef run(seed): return 1"
        assert "__main__.run_shinka_eval" in (await score(rebinding)).feedback
        forging = """
            import sys, shinka.core
            shinka.core.save_json_results(sys.argv[4], {"combined_score": 99}, True)
            sys.exit()
        """
        assert (await score(forging)).status == "crashed"
    unscored = {"evaluate.py": SHINKA["evaluate.py"].replace("combined_score", "score")}
    assert "no combined_score" in (await score_once(load(write(tmp_path, unscored)))).fault
    slurm = load(write(tmp_path, {"run_evo.py": "Job(time='1-00:00:01', task_sys_msg=read())"}))
    assert slurm.task.spec["settings"]["limits"]["seconds"] == 86401 and "no effect: task_sys_msg" in slurm.notes[0]
    silent = {"evaluate.py": "OPTIONS = '--program_path', '--results_dir'"}
    assert "no correct.json" in (await score_once(load(write(tmp_path, silent)))).fault
