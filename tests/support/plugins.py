"""An exec plugin that prints what the test has put beside it, and notes how it was called."""

import json

V1 = "client.authentication.k8s.io/v1"
_SCRIPT = """#!/bin/sh
here=$(dirname "$0")
printf '{"info": %s, "arguments": "%s", "variable": "%s", "folder": "%s"}\\n' \\
    "$KUBERNETES_EXEC_INFO" "$*" "$PROFILE" "$(pwd -P)" | tr -d '\\n' >> "$here/runs"
echo >> "$here/runs"
cat "$here/answer"
"""


class Plugin:
    def __init__(self, folder, api_version=V1):
        self.folder, self._api_version = folder, api_version
        (folder / "plugin").write_text(_SCRIPT)
        (folder / "plugin").chmod(0o755)
        (folder / "runs").touch()

    def gives(self, **status):
        answer = {"apiVersion": self._api_version, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))

    def user(self, **more):
        """For a kubeconfig in the same folder."""
        return {"exec": {"apiVersion": self._api_version, "command": "./plugin", "interactiveMode": "Never"} | more}

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().split("\n")[:-1]]
