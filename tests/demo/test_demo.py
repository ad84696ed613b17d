import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from armwise.errors import ArmwiseError
from armwise_app.cli import armwise
from armwise_app.demo.context import run_context_demo
from armwise_app.demo.results import run_demo
from armwise_producer.generated import RATES, generate_matrix
from armwise_producer.matrix import Matrix
from armwise_producer.replay import Plan
from tests.demo.matrices import ADS, MACHINES, ads, column, machines, plain_thompson, plain_ucb, write_matrix


@pytest.fixture
def demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(armwise, ["demo", *map(str, arguments)], catch_exceptions=False)


def read_rounds(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_ucb_on_ten_ads_chooses_as_a_plain_loop_does(demo, tmp_path):
    report = json.loads(demo("--rounds", 3000, "--policy", "ucb", "--json", "--csv", "rounds.csv").stdout)
    chosen = plain_ucb(cells := ads(3000))
    assert [row["arm"] for row in read_rounds(tmp_path / "rounds.csv")] == [ADS[arm] for arm in chosen]
    assert column(report, "ucb", ADS, "impressions") == np.bincount(chosen).tolist()
    assert column(report, "ucb", ADS, "clicks") == np.bincount(chosen, cells[range(3000), chosen]).tolist()


def test_thompson_earns_what_a_plain_loop_does():
    """The bounds are three standard errors."""
    cells, seeds = ads(500), 8
    runs = [run_demo([Plan("ads", generate_matrix(500), 500, "thompson")], seed).runs[0] for seed in range(seeds)]
    plain = plain_thompson(cells, 400)
    clicks, on_best = cells[range(500), plain].sum(axis=1), (plain == 4).sum(axis=1)
    assert np.mean([run.total for run in runs]) == pytest.approx(clicks.mean(), abs=3 * clicks.std() / seeds**0.5)
    assert np.mean([run.impressions[4] for run in runs]) > on_best.mean() - 3 * on_best.std() / seeds**0.5


def test_a_feature_pays_off_where_each_device_has_its_own_best_ad(demo, tmp_path):
    context = run_context_demo(seed=1)
    assert context.with_device.shown.argmax(axis=1).tolist() == context.rates.argmax(axis=1).tolist()
    assert context.lift > 0.3
    printed = demo("--rounds", 10, "--policy", "delayed-thompson", "--seed", 1).stdout
    assert context.summary in " ".join(printed.split())
    assert context.summary in (tmp_path / "armwise-demo.html").read_text()


@pytest.mark.parametrize(("delay", "click_batch"), [(0, 1), (7, 1), (0, 25), (13, 10), (5000, 1), (0, 5000)])
def test_ucb_chooses_as_by_hand_and_every_click_is_counted(delay, click_batch):
    cells = machines(400)
    results = run_demo([Plan("m", Matrix.of(MACHINES, cells), 400, "ucb", delay, click_batch)], seed=0)
    chosen = plain_ucb(cells, delay, click_batch)
    clicks = int(cells[np.arange(400), chosen].sum())
    assert results.runs[0].chosen.tolist() == chosen
    counted = {name: count for name, count in results.status["events"].items() if count}
    assert counted == {"received": 400 + clicks, "impressions": 400, "clicks": clicks}


def test_rows_run_on_across_chunks_and_round_again():
    cells = machines(700)
    matrix = Matrix(MACHINES, 700, [], lambda: iter(np.array_split(cells, 233)))
    (run,) = run_demo([Plan("m", matrix, 1500, "uniform")], seed=0).runs
    assert run.clicked.tolist() == cells[np.arange(1500) % 700, run.chosen].tolist()


def test_five_machines_get_a_table_a_report_and_their_rounds(demo, tmp_path):
    cells = machines()
    done = demo(write_matrix(tmp_path / "slots.csv", MACHINES, cells), "--csv", "rounds.csv", "--seed", 3)
    rounds, page = read_rounds(tmp_path / "rounds.csv"), (tmp_path / "armwise-demo.html").read_text()
    lines = {line.split()[0]: " ".join(line.split()) for line in done.stdout.splitlines() if line}
    for policy in ("ucb", "thompson", "delayed-thompson", "uniform"):
        own = [row for row in rounds if row["policy"] == policy]
        chosen = [MACHINES.index(row["arm"]) for row in own]
        clicked = cells[np.arange(200), chosen]
        assert [(int(row["round"]), int(row["click"])) for row in own] == list(enumerate(clicked, 1))
        assert f" {clicked.sum()} " in lines[policy]
        for number, machine in enumerate(MACHINES):
            assert f" {clicked[np.equal(chosen, number)].sum()} / {chosen.count(number)}" in lines[machine]
    for title in ("Times each arm was chosen", "Clicks per arm", "The arm chosen in each round"):
        assert page.count(title) == 4
    assert "Cumulative clicks" in page
    assert "<script" not in page
    assert "http" not in page


def test_a_seed_repeats_a_run_whatever_else_is_played(demo):
    def campaigns(*arguments):
        return json.loads(demo("--rounds", 400, "--delay", 30, "--json", *arguments).stdout)["campaigns"]

    every = campaigns("--seed", 5)
    assert list(every) == ["delayed-thompson", "thompson", "ucb", "uniform"]
    alone = campaigns("--seed", 5, "--policy", "delayed-thompson")
    for arm in alone["delayed-thompson"]["arms"].values():  # these are worked out for all campaigns in one quadrature
        arm |= {key: pytest.approx(arm[key], abs=1e-5) for key in ("best", "probability")}
    assert alone == {"delayed-thompson": every["delayed-thompson"]}
    other, first = campaigns("--seed", 6, "--policy", "thompson")["thompson"]["arms"], every["thompson"]["arms"]
    assert any(other[arm]["impressions"] != first[arm]["impressions"] for arm in first)


def test_without_a_dataset_it_generates_one_and_says_so(demo):
    assert "generated 50 users x 10 ads" in demo("--rounds", 50, "--policy", "uniform").stderr
    cells = np.concatenate(list(generate_matrix(150_000).chunks()))
    assert cells.mean(axis=0) == pytest.approx(RATES, abs=0.004)
    assert (next(generate_matrix().chunks()) == cells[:10_000]).all()


def test_more_rounds_than_memory_allows_are_refused(demo):
    with pytest.raises(ArmwiseError, match="at most 5,000,000 rounds"):
        demo("--rounds", 50_000_000)


def test_names_stay_text_everywhere(demo, tmp_path):
    names = ["=1+1", "<script>", "日本", "\x1b[31mred", "a,b"]
    done = demo(write_matrix(tmp_path / "odd.csv", names, machines()), "--policy", "ucb", "--csv", "rounds.csv")
    assert [row["arm"] for row in read_rounds(tmp_path / "rounds.csv")[:5]] == ["'=1+1", *names[1:]]
    assert "<script" not in (tmp_path / "armwise-demo.html").read_text(encoding="utf-8")
    assert r"\x1b[31mred" in done.stdout


def test_a_dataset_with_no_clicks_is_told_as_such(demo, tmp_path):
    assert "None of these users" in demo(write_matrix(tmp_path / "none.csv", MACHINES, np.zeros((20, 5)))).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rounds", 201], "has 200 rows, too few for --rounds 201"),
        (["--csv", "slots.csv"], "same file as the dataset"),
        (["--report", "out", "--csv", "out"], "same file as --report"),
        (["--report", "missing/report.html"], "there is no folder missing"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(demo, tmp_path, arguments, message):
    dataset = write_matrix(tmp_path / "slots.csv", MACHINES, machines())
    before = dataset.read_bytes()
    with pytest.raises(ArmwiseError, match=message):
        demo(dataset, *arguments)
    assert list(tmp_path.iterdir()) == [dataset]
    assert dataset.read_bytes() == before


def test_a_scenario_is_sent_to_compare(demo):
    with pytest.raises(ArmwiseError, match="a scenario is run by `armwise compare`"):
        demo("slow.yaml")
