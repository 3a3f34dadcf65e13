import pytest

from codeagent_jupyter import AgentError


def test_a_replay_notices_that_what_was_printed_beside_a_table_has_changed(trying):
    first, second = trying(), trying()
    first.define("import pandas as pd\nn = 21")
    first.agent.command("record turns.json")
    first("print(n)\npd.DataFrame({'a': [1]})")
    first.agent.command("record off")

    second.define("import pandas as pd\nn = 22")
    second.agent.command("replay turns.json")
    with pytest.raises(AgentError, match="22"):
        second.agent.run("Try it")
