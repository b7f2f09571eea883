import subprocess
from pathlib import Path

import pytest
from honcho.environ import parse_procfile


@pytest.mark.parametrize(("environment", "host"), [({}, "0.0.0.0"), ({"WEB_HOST": "127.0.0.1"}, "127.0.0.1")])
def test_web_listens_where_a_platforms_router_can_reach_it_unless_told_otherwise(environment, host):
    web = parse_procfile((Path(__file__).parents[2] / "Procfile").read_text()).processes["web"]
    expanded = subprocess.check_output(
        f"echo {web}", shell=True, env=environment | {"PORT": "5400"}, text=True
    )
    assert expanded == f"recallq serve --host {host} --port 5400\n"
