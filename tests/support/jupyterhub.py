"""A real JupyterHub on loopback, with its user's JupyterLab in Chromium. It is a `Lab` in all else.

The fixture `hub_lab`, in tests/jupyterhub/conftest.py, gives one. It is opt-in:

    pip install jupyterhub && npm install -g configurable-http-proxy
    CODEAGENT_TEST_JUPYTERHUB=1 pytest tests/jupyterhub
"""

import json
import secrets
import shutil
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import expect

from tests.support.lab import TIMEOUT_MS, Lab
from tests.support.policy import make_prefix

USER = "analyst"


class HubLab(Lab):
    """`policies` is `etc/jupyter` in the environment that the hub's servers and kernels run in."""

    def __init__(self, root):
        super().__init__(root)
        self._prefix = root / "prefix"
        self.policies = self._prefix / "etc" / "jupyter"

    def _start_server(self, stack):
        python = make_prefix(self._prefix)
        shutil.copytree(Path(sys.prefix, "etc", "jupyter"), self.policies)
        (self._prefix / "share").symlink_to(Path(sys.prefix, "share"))
        # The plugin that would go online for news and updates.
        (self.policies / "labconfig").mkdir(exist_ok=True)
        offline = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
        (self.policies / "labconfig" / "page_config.json").write_text(json.dumps(offline))
        environ, self._password = self._environ(), secrets.token_hex(16)
        self._public, proxy, hub = (f"http://127.0.0.1:{port}" for port in _free_ports(3))
        config = {
            "JupyterHub": {
                "bind_url": self._public,
                "hub_bind_url": hub,
                "authenticator_class": "shared-password",
                "spawner_class": "simple",
            },
            "ConfigurableHTTPProxy": {"api_url": proxy},
            "Authenticator": {"allowed_users": [USER]},
            "SharedPasswordAuthenticator": {"user_password": self._password},
            "SimpleLocalProcessSpawner": {"home_dir_template": str(self._jupyter / "users" / "{username}")},
            "Spawner": {
                "ip": "127.0.0.1",
                "cmd": [str(python), "-m", "jupyterhub.singleuser"],
                "args": [
                    "--allow-root",
                    "--LabApp.expose_app_in_browser=True",
                    "--LabApp.extension_manager=readonly",
                ],
                "notebook_dir": str(self.folder),
                "env_keep": [name for name in environ if name != "HOME"],
                "http_timeout": TIMEOUT_MS // 1000,
            },
        }
        (self._jupyter / "hub.json").write_text(json.dumps(config))
        self._run(stack, [python, "-m", "jupyterhub", "-f", "hub.json"], self._jupyter, environ)

    def _log_in(self):
        deadline, direct = time.monotonic() + TIMEOUT_MS / 1000, build_opener(ProxyHandler({}))
        while True:
            with suppress(URLError, ConnectionError), direct.open(f"{self._public}/hub/login"):
                break
            assert time.monotonic() < deadline and self._server.poll() is None, self.log.read_text()
            time.sleep(0.1)
        self.page.goto(f"{self._public}/hub/login")
        self.page.get_by_label("Username").fill(USER)
        self.page.get_by_label("Password").fill(self._password)
        self.page.get_by_label("Password").press("Enter")
        self.url = f"{self._public}/user/{USER}/"
        expect(self.page.locator("#main")).to_be_visible()


def _free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
