"""As much of Google Cloud's TPU and Compute APIs as gcloud calls for the launcher, on loopback.

Each TPU host is a folder named after its address, in which the stand-ins for ssh and scp work.
"""

import http.server
import itertools
import json
import re
import shutil
import threading
import urllib.parse

from tests.tpu.fake_gcloud import kill_task

_ROUTE = re.compile(r"/v2/(projects/[^/]+/locations/[^/]+)/(\w+)(?:/([\w-]+)(:\w+)?)?")


class TpuApi:
    def __init__(self, hosts):
        self.hosts, self.requests, self.nodes = hosts, {}, {}
        self.created, self.unexpected, self.before_each_call = [], [], lambda: None
        self.allows_compute = True
        self._operations, self._addresses = {}, (f"127.0.0.{number}" for number in itertools.count(2))
        self._server = http.server.HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for name in list(self.nodes):
            self._power_off(name)

    def preempt(self, name):
        self._power_off(name)
        self.requests[name]["state"] = {"state": "SUSPENDED", "stateInitiator": "SERVICE"}

    def answer(self, method, path, query, body):
        self.before_each_call()
        if project := re.fullmatch(r"/compute/v1/projects/([^/]+)", path):
            if not self.allows_compute:
                return _error(403, "Required 'compute.projects.get' permission")
            return 200, {"name": project[1], "commonInstanceMetadata": {}}
        parent, collection, name, verb = route.groups() if (route := _ROUTE.fullmatch(path)) else [None] * 4
        if collection == "nodes" and name not in self.nodes:
            return _error(404, f"Resource '{path}' was not found")
        match method, collection, name, verb:
            case "GET", "operations", _, None:
                return 200, self._operations[name]
            case "GET", "queuedResources", None, None:
                return 200, {"queuedResources": list(self.requests.values())}
            case "GET", "queuedResources", _, None:
                return 200, self.requests[name]
            case "POST", "queuedResources", None, None:
                return self._operation(parent, self._create(parent, query["queuedResourceId"], body))
            case "DELETE", "queuedResources", _, None:
                if name in self.nodes and query.get("force", "").lower() != "true":
                    return _error(400, "An ACTIVE queued resource cannot be deleted")
                self._power_off(name)
                del self.requests[name]
                return self._operation(parent, {})
            case "GET", "nodes", _, None:
                return 200, self.nodes[name]
            case "PATCH", "nodes", _, None:
                self.nodes[name]["metadata"] = body["metadata"]
                return self._operation(parent, self.nodes[name])
            case "POST", "nodes", _, ":getGuestAttributes":
                key = {"queryValue": {"items": [{"namespace": "hostkeys", "key": "ssh-ed25519", "value": "made-up"}]}}
                return 200, {"guestAttributes": [key] * len(self.nodes[name]["networkEndpoints"])}
        self.unexpected.append(f"{method} {path}")
        return _error(400, "Not part of the stand-in")

    def _operation(self, parent, response):
        name = f"operation-{len(self._operations)}"
        self._operations[name] = {"name": f"{parent}/operations/{name}", "done": True, "response": response}
        return 200, self._operations[name]

    def _create(self, parent, name, request):
        self.created.append(request)
        (spec,) = request["tpu"]["nodeSpec"]
        chips = int(spec["node"]["acceleratorType"].split("-")[1])
        addresses = list(itertools.islice(self._addresses, max(1, chips // 8)))
        for index, address in enumerate(addresses):
            (self.hosts / address / str(index)).mkdir(parents=True)
        self.nodes[spec["nodeId"]] = spec["node"] | {
            "name": f"{parent}/nodes/{spec['nodeId']}",
            "id": str(len(self.created)),
            "apiVersion": "V2",
            "state": "READY",
            "networkEndpoints": [{"ipAddress": each, "accessConfig": {"externalIp": each}} for each in addresses],
        }
        self.requests[name] = request | {"name": f"{parent}/queuedResources/{name}", "state": {"state": "ACTIVE"}}
        return self.requests[name]

    def _power_off(self, name):
        for endpoint in self.nodes.pop(name, {}).get("networkEndpoints", ()):
            (home,) = (self.hosts / endpoint["ipAddress"]).iterdir()
            kill_task(home)
            shutil.rmtree(home.parent, ignore_errors=True)


def _error(status, message):
    return status, {"error": {"code": status, "message": message, "errors": [{"message": message}]}}


class _Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, answer = self.server.api.answer(self.command, url.path, dict(urllib.parse.parse_qsl(url.query)), body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
