import subprocess


def test_a_schema_driven_run_finds_no_fault(server, commands, tmp_path):
    """No 500, and every answer has a status and a shape that the description gives."""
    for name in ("0", "00"):  # the names that generated requests use most, so that they get past the lookup
        commands("campaign", "create", name, "--arms", "0,00", check=True)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "30", "--seed", "1"]
    run = subprocess.run(
        ["schemathesis", "run", f"{server.url}/openapi.json", *options, "--suppress-health-check", "all"],
        env=commands.env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    metrics = server.get("/metrics").text
    for route in ("choose", "choose-many", "rank", "click", "conversion", "retraction", "events", "status"):
        assert f'route="/v1/{route}",status="200"' in metrics
