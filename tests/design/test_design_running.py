"""Executors, progress, interruption, refusals, and the design command."""

import concurrent.futures as futures
import io
import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
from scipy import stats

import powerprior as pp
from powerprior.cli import main
from powerprior.design import running
from support import ROOT
from support.designs import design_of, difference, stents

EXAMPLES = ROOT / "docs" / "examples"
FLAT = pp.PowerPrior("beta-binomial")


def results(executor):
    normal = pp.PowerPrior(pp.model("normal", sigma=1), historical={"estimate": 0, "se": 0.1})
    drift = np.array([0.1, 0.3, 0.1, 0.6])
    simulated = stents(0.3, 30).replace(method="simulation", simulations=150)
    return [
        stents(0.3, 3000).type_one_error(control=drift, executor=executor).tolist(),
        design_of(normal, 900, 900, difference(above=0))
        .type_one_error(control=drift, executor=executor)
        .tolist(),
        stents(0.3, 30).characteristics(control=0.2, compare=False, executor=executor).rows,
        simulated.power(control=0.1, treatment=0.05, executor=executor),
    ]


@pytest.fixture(scope="module")
def alone():
    return results(None)


@pytest.mark.slow
def test_threads_and_processes_change_nothing(alone):
    spawn = multiprocessing.get_context("spawn")
    for executor in futures.ThreadPoolExecutor(3), futures.ProcessPoolExecutor(2, spawn):
        with executor:
            assert results(executor) == alone


@pytest.mark.slow
def test_a_dask_cluster_changes_nothing(alone):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert results(client.get_executor()) == alone


def test_a_model_from_a_script_reaches_worker_processes(tmp_path):
    script = """
        import concurrent.futures, multiprocessing
        import powerprior as pp
        from powerprior_binomial.binomial import BetaBinomial

        class Mine(BetaBinomial):
            name = "mine"

        if __name__ == "__main__":
            pp.register(Mine)
            rule = pp.Success(above=0.2, probability=0.9)
            design = pp.Design(control=pp.PowerPrior("mine"), n_control=1, success=rule)
            spawn = multiprocessing.get_context("spawn")
            with concurrent.futures.ProcessPoolExecutor(1, spawn) as pool:
                print(design.power(control=0.25, executor=pool))
    """
    path = tmp_path / "script.py"
    path.write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, check=True)
    assert float(done.stdout) == pytest.approx(0.25)


def test_an_interruption_cancels_the_tasks_that_wait():
    started, release = [], threading.Event()

    def task(number):
        started.append(number)
        if number == 0:
            raise KeyboardInterrupt
        release.wait()

    with futures.ThreadPoolExecutor(1) as executor:
        with pytest.raises(KeyboardInterrupt):
            running.run("tasks", task, [(number,) for number in range(50)], executor)
        release.set()
    assert len(started) <= 2


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(running, "QUIET_SECONDS", 0)
    stents(0.3).power(control=0.1, treatment=0.1)
    assert ("scenarios" in stream.getvalue()) == terminal == bool(stream.getvalue())


def test_designs_and_results_pickle():
    design = stents(pp.Learned(), 30)
    power = design.power(control=0.1, treatment=0.1)
    assert pickle.loads(pickle.dumps(design)).power(control=0.1, treatment=0.1) == power
    found = design.calibrate(type_one_error=0.1, control=0.1)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_control": -1}, "n_control must not be negative"),
        ({"n_control": 2.5}, "n_control: n must be a whole number"),
        ({"n_treatment": None}, "needs its size, n_treatment"),
        ({"treatment": None}, "treatment must be a PowerPrior"),
        ({"treatment": None, "n_treatment": None}, "needs both arms"),
        ({"control": FLAT.update({"events": 1, "n": 2})}, "got a fit"),
        ({"success": pp.Success(above=0.1, probability=0.9)}, "needs one arm"),
        ({"success": 0.95}, "expected a success rule"),
        ({"method": "simulate"}, "Did you mean 'simulation'"),
        ({"method": "integration"}, "takes enumeration"),
        ({"simulations": 1}, "at least 2"),
        ({"control": pp.PowerPrior("poisson")}, "not the same quantity"),
        ({"control": pp.PowerPrior("normal")}, "needs sigma"),
    ],
)
def test_bad_designs_are_refused(changes, message):
    with pytest.raises(pp.PowerPriorError, match=message):
        stents(0.3).replace(**changes)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("power", {"control": 0.1}, "treatment arm is missing"),
        ("power", {"control": 9.2, "treatment": 0.1}, "must be from 0 to 1, got 9.2"),
        ("power", {"control": np.nan, "treatment": 0.1}, "finite number"),
        ("power", {"control": "0.1", "treatment": 0.1}, "must be a number"),
        ("power", {"control": [0.1] * 2, "treatment": [0.1] * 3}, "do not broadcast"),
        ("power", {"control": np.zeros((400, 1)), "treatment": np.zeros(400)}, "limit is 100000"),
        ("power", {"control": 0.1, "treatment": 0.1, "executor": 4}, "must be a concurrent"),
        ("type_one_error", {"control": 0.98}, "at the margin, .* got 1.02"),
        ("type_one_error", {"control": 0.1, "treatment": 0.1}, "leave it out"),
        ("characteristics", {"control": []}, "empty"),
        ("assurance", {"control": stats.norm(0.1, 0.01), "treatment": 0.1}, "runs from -inf"),
        ("assurance", {"control": stats.beta, "treatment": 0.1}, "with its parameters"),
        ("predictive_success", {"control": {"events": 1, "n": 251}}, "more than n_control=250"),
        ("sample_size", {"power": 80, "control": 0.1, "treatment": 0.1}, "between 0 and 1"),
        ("sample_size", {"power": 0.8, "control": [0.1, 0.2], "treatment": 0.1}, "one scenario"),
        ("calibrate", {"vary": "size", "type_one_error": 0.05, "control": 0.1}, "Choices"),
    ],
)
def test_bad_questions_are_refused(method, arguments, message):
    with pytest.raises(ValueError, match=message) as refusal:
        getattr(stents(0.3), method)(**arguments)
    assert isinstance(refusal.value, pp.PowerPriorError)


def test_a_design_past_the_limits_is_refused_but_can_be_simulated():
    design = design_of(FLAT, 10**9, 10**9, difference(above=0))
    with pytest.raises(pp.PowerPriorError, match=r"outcomes of the control arm.*simulation"):
        design.power(control=0.5, treatment=0.5)
    assert design.replace(method="simulation", simulations=5).power(control=0.4, treatment=0.5) == 1


@pytest.fixture
def command(tmp_path, capsys):
    """Runs the stent plan with another [design] section."""
    shutil.copy(EXAMPLES / "stents.csv", tmp_path)
    head = (EXAMPLES / "stents.toml").read_text().partition("[design]")[0]

    def run(section, *options):
        (tmp_path / "plan.toml").write_text(f"{head}[design]\n{textwrap.dedent(section)}")
        status = main(["design", str(tmp_path / "plan.toml"), "--discount", "0.3", *options])
        return status, *capsys.readouterr()

    return run


SIZES = "n_control = 250\nn_treatment = 750\n"


@pytest.mark.slow
def test_the_command_answers_each_part_of_a_plan(command, tmp_path):
    with (tmp_path / "stents.csv").open("a") as table:
        table.write("new,current,control,9,100\nnew,current,treatment,25,300\n")
    section = """
        control = [0.08, 0.092]
        effect = [0, 0.02]
        compare = false
        boundary = true
        interim = true
        assurance = { control = "prior", treatment = { baseline = { alpha = 9, beta = 91 } } }
        sample_size = { power = 0.8, control = 0.092, treatment = 0.092 }
        calibration = { type_one_error = 0.05, control = [0.08, 0.1] }
    """
    saved = tmp_path / "rows.csv"
    status, out, _ = command(SIZES + section, "--json", "--csv", str(saved), "--workers", "2")
    answer, design = json.loads(out), stents(0.3)
    rows = answer["characteristics"]["rows"]
    assert (status, answer["kind"], answer["design"]["method"]) == (0, "design", "enumeration")
    assert [row["treatment"] for row in rows] == pytest.approx([0.08, 0.1, 0.092, 0.112])
    assert rows[2]["power"] == pytest.approx(0.838356, abs=5e-7)
    assert len(saved.read_text().splitlines()) == 5
    assert answer["sample_size"]["smallest"]["n_treatment"] == 648
    assert answer["calibration"]["type_one_error"]["value"] <= 0.05
    assert answer["boundary"]["columns"][0] == "control_events"
    assurance = design.assurance(control=design.control, treatment=stats.beta(9, 91))
    assert answer["assurance"]["value"] == pytest.approx(assurance.value)
    seen = {"control": {"events": 9, "n": 100}, "treatment": {"events": 25, "n": 300}}
    assert answer["predictive_success"] == design.predictive_success(**seen).to_dict()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("", "[design] section"),
        (SIZES, "true value of the control arm is missing"),
        (SIZES + "contrl = 0.1", "Did you mean 'control'"),
        (SIZES + "control = 0.1\ntreatment = 0.1\neffect = 0", "effect stands in for treatment"),
        (SIZES + "sample_size = { control = 0.1 }", "'power' is missing"),
        (SIZES + "sample_size = { power = 0.8 }", "[design.sample_size]: the true value"),
        (SIZES + "assurance = 3", "expected a mapping"),
        ("n_treatment = 750\ntreatment = 0.1", "history for the control arm, so give n_control"),
    ],
)
def test_the_command_names_the_fault_in_a_plan(command, section, message):
    status, out, error = command(section)
    assert (status, out) == (1, "")
    assert message in error


@pytest.mark.parametrize("name", ["stents.csv", "plan.toml"])
def test_the_command_does_not_save_over_its_input(command, tmp_path, name):
    status, _, error = command(SIZES + "control = 0.1", "--csv", str(tmp_path / name))
    assert (status, "it is the input" in error) == (1, True)
    assert "borrowing" not in (tmp_path / name).read_text()
