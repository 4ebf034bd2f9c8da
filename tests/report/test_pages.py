import csv
import http.client
import json
import re
import shutil
import time

import pytest

from processes import TOYS, finish, start
from seqrl import Results
from seqrl.report.dashboard import serving
from seqrl.report.files import write_report
from seqrl.report.reader import RunReader
from seqrl.report.views import study_status, study_view
from shared_data import require

NASTY = ["=1+1", "</script><script>alert(1)</script>", r"50% \input{x}_&"]


@pytest.fixture
def page():
    require(shutil.which("chromium"), "needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults = browser.new_page(), []
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "request",
            lambda r: re.match(r"file:|data:|http://127\.0\.0\.1:", r.url) or faults.append(r.url),
        )
        yield page
        browser.close()
    assert faults == []


def test_users_text_stays_text_and_broken_trials_break_nothing(stored_run, page):
    run = stored_run(
        {"env_args.x": NASTY, "model.gate": ["none", "gru"]}, 2, lambda _, seed: -seed or None
    )
    with (run / "trials/cell-0_seed-1/metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "return_m')
    shutil.rmtree(run / "trials/cell-1_seed-1")
    (run / "trials/cell-2_seed-1/trial.json").write_text("")
    write_report(Results(run))
    rows = list(csv.DictReader((run / "results.csv").read_text().splitlines()))
    assert (rows[1]["env_args.x"], rows[1]["score"]) == ("'=1+1", "-1")
    assert r"50\% \textbackslash{}input\{x\}\_\&" in (run / "table.tex").read_text()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((run / "report.html").as_uri())
    page.wait_for_selector("[data-panel=heat-map] svg")
    assert NASTY[1] in page.inner_text("[data-panel=Cells]")
    assert "<img src=x" in page.inner_text("[data-panel=failures]")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_live_sweep_in_a_browser(tmp_path, page):
    flags = (
        "--env",
        f"{TOYS}:Faulty",
        "--grid",
        "env_args.fault=raise,slow",
        "--set",
        "train.rollout=2",
    )
    sweep = start(
        "sweep", "ppo", *flags, "--steps", 10**6, "--address", "local", "--out", tmp_path / "live"
    )
    view = "document.querySelector('[data-panel=curves]')?.view"
    points = f"{view}?.data('rows').length"
    choices = f"[{view}.scale('x').domain(), {view}.signal('picked')]"
    try:
        with serving(tmp_path, port=0) as address:
            page.goto(address)
            page.click("a:text('live')")
            page.wait_for_function(f"{points} > 2")
            plot = page.locator("[data-panel=curves] svg").bounding_box()
            page.mouse.move(plot["x"] + 200, plot["y"] + 100)
            page.mouse.down(), page.mouse.move(plot["x"] + 260, plot["y"] + 120), page.mouse.up()
            page.click("[data-panel=curves] .role-legend-symbol >> nth=0", force=True)
            page.dblclick("[data-panel=Trials] th:has-text('trial')")
            chosen, before = page.evaluate(choices), page.evaluate(points)
            page.wait_for_function(f"{points} > {before} + 2")
            assert page.evaluate(choices) == chosen
            assert chosen[0][0] < page.evaluate(f"{view}.data('rows')[0].x")  # it was dragged
            assert chosen[1]["series"]
            assert page.locator("[data-panel=Trials] a").all_inner_texts() == [
                "fault-slow_seed-0",
                "fault-raise_seed-0",
            ]
            page.click("a:text('fault-raise_seed-0')")
            assert "the gearbox <b>jammed</b>" in page.inner_text("pre")
            page.go_back()
            page.click("a:text('fault-slow_seed-0')")
            page.wait_for_selector("[data-panel=metric-loss] svg")
            page.goto("about:blank")
    finally:
        sweep.terminate()
        finish(sweep)


def test_a_dead_drivers_study_is_stalled(stored_run):
    run = stored_run({}, 1, lambda *_: 1)
    (run / "trials/cell-0_seed-0/trial.json").write_text('{"format": 1, "status": "running"}')
    for age, status, trial in ((1, "running", "running"), (60, "stalled", "interrupted")):
        (run / ".heartbeat").write_text(json.dumps({"time": time.time() - age}))
        assert (study_status(Results(run)), Results(run).trials[0].status) == (status, trial)


def test_a_refresh_reads_only_what_is_new(stored_run):
    reader = RunReader(stored_run({}, 2, lambda *_: 1, rows=2000))
    study_view(Results(reader))
    before, row = reader.bytes_read, '{"step": 2001, "return_mean": 5}\n'
    with Results(reader).trials[0].folder.metrics.open("a") as file:
        file.write(row)
    results = Results(reader)
    study_view(results)
    assert reader.bytes_read - before == len(row)
    steps = [row["step"] for row in reader.thinned_rows(results.trials[0], "return_mean")]
    assert steps == list(range(1, 2002, 16))


def test_the_dashboard_serves_nothing_outside_its_folder(stored_run, tmp_path):
    run, secret = (
        stored_run({}, 1, lambda *_: 1, name="runs/a"),
        stored_run({}, 1, lambda *_: None, name="secret"),
    )
    (tmp_path / "runs/link").symlink_to(secret)
    (record := run / "trials/cell-0_seed-0/trial.json").unlink()
    record.symlink_to(secret / "trials/cell-0_seed-0/trial.json")
    with serving(tmp_path / "runs", port=0) as address:

        def get(path, method="GET", **headers):
            connection = http.client.HTTPConnection(address.removeprefix("http://"))
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

        assert get("/?run=a")[0] == 200
        assert "onerror" not in get("/?run=a")[1]
        for path in (
            "/?run=link",
            "/?run=../secret",
            f"/?run={secret}",
            "/../secret/study.json",
            "/?run=a&trial=..",
        ):
            assert get(path)[0] == 404
        assert get("/", Host="example.com")[0] == 403
        assert get("/", method="POST")[0] == 501


def test_several_runs_share_a_page(stored_run, cli, tmp_path):
    runs = [stored_run({"a": [0, 1]}, 3, lambda c, s: s, name=name) for name in ("first", "second")]
    code, out, _ = cli("report", *runs, "--out", tmp_path / "both.html", "--json")
    assert (code, len(json.loads(out)["runs"])) == (0, 2)
    assert (tmp_path / "both.html").read_text().count('<p class="verdict">') == 2
