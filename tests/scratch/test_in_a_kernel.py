from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import calls, says


def test_an_interrupt_ends_a_call_and_spares_a_job(project, home, server):
    (project / "flag.txt").write_text("")
    waiting = "import time\nprint('begun')\nwhile not open('flag.txt').read(): time.sleep(0.02)\nn * 2"
    with Kernel(project, kernel_environ(home, server)) as kernel:
        page = kernel.connect(widgets=True)
        page.run("%load_ext codeagent_jupyter\nn = 21")
        server.script(calls("Scratch", code=waiting))
        cell = page.start("%%agent\nWait")
        cell.wait(lambda: cell.events("tool_output"))
        kernel.interrupt()
        assert cell.finish().events("tool_result")[0]["status"] == "interrupted"

        page.value("n")
        server.script(calls("Scratch", code=waiting, background=True), says("Begun."))
        assert page.run("%%agent\nIn the background").status == "ok"
        assert "the user stopped it" in server.tool_results()[-1]
        own = page.start("import time\nn = 0\nprint('mine', flush=True)\ntime.sleep(60)")
        own.wait(lambda: own.printed)
        kernel.interrupt()
        own.finish()
        (project / "flag.txt").write_text("go")
        while "has ended" not in page.value(
            "__import__('codeagent_jupyter').current_agent().command('scratch')"
        ):
            pass

        server.script(calls("Scratch", code=""), says("Done."))
        page.run("%%agent\nAnd?")
        assert server.tool_results()[-1] == "begun\n42"
