import json

import psutil

from tests.support.kernel import WIDGET_VIEW, Kernel, kernel_environ
from tests.support.model_server import calls, says
from tests.support.teams import until

SET_UP = """
%load_ext codeagent_jupyter
from codeagent_jupyter import Task, Team
class Box:
    def size(self): return 7
team = Team({"box": Box()}, allow=["RunPython"])
"""


def test_a_team_in_a_notebook(server, model, home, project):
    wait = "import os, time\nopen('{0}', 'w').write(str(os.getpid()))\n"
    wait += "while not os.path.exists('go'): time.sleep(0.02)\n"
    hostile = "<img src=x onerror=alert(1)> is 7"
    model.script("Behind", calls("RunPython", code=wait.format("behind") + "box.size()"), says(hostile))
    model.script("In front", calls("RunPython", code=wait.format("front")))
    model.script("What came of it?", says("Seven."))
    with Kernel(project, kernel_environ(home, server)) as kernel:
        client = kernel.connect()
        assert client.run(SET_UP).status == "ok"
        behind = client.run("run = team.run([Task('behind', 'Behind')], background=True)")
        assert WIDGET_VIEW in behind.displays[0]
        front = client.start("team.run([Task('front', 'In front'), Task('next', 'Next', 'front')])")
        until(lambda: (project / "front").exists() and (project / "behind").exists())
        worker = int(until((project / "front").read_text))

        kernel.interrupt()
        assert front.finish().errors == [["Stopped."]]
        assert not psutil.pid_exists(worker)
        assert client.value("run['behind'].status") == "'running'"
        assert any("running" in json.dumps(message) for message in client.comm_messages)

        (project / "go").touch()
        assert client.value("run.wait().to_frame().text[0]") == repr(hostile)
        assert model.results("Behind")[0].startswith("7")
        updates = [
            message["content"]["data"]
            for cell in client.cells.values()
            for message in cell.messages
            if message["msg_type"] == "update_display_data"
        ]
        assert [update["text/plain"] for update in updates] == [
            "front: stopped. Stopped.\nnext: stopped. Stopped before it began.",
            f"behind: done. {hostile}",
        ]
        assert "&lt;img src=x" in updates[1]["text/html"] and "<img" not in json.dumps(client.comm_messages)

        assert client.run("%%agent\nWhat came of it?", allow_stdin=False).status == "ok"
        assert f"Task behind (done):\n{hostile}" in model[-1]["messages"][1]["content"]

        # The widget's Stop is heard while another cell runs.
        (project / "go").unlink()
        model.script("Again", calls("RunPython", code=wait.format("again")))
        opened = client.run("run = team.run([Task('again', 'Again')], background=True)").messages
        [button] = [each["content"]["comm_id"] for each in opened if "'ButtonModel'" in str(each["content"])]
        busy = client.start("import time\nprint(flush=True)\nwhile not run.finished: time.sleep(0.02)")
        busy.wait(lambda: busy.printed)
        client.send(
            "comm_msg", {"comm_id": button, "data": {"method": "custom", "content": {"event": "click"}}}
        )
        assert (busy.finish().status, client.value("run['again'].status")) == ("ok", "'stopped'")
