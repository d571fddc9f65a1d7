"""A stand-in for the Hugging Face hub on this machine, with the layout and columns of FineWeb and Wikipedia."""

import contextlib
import hashlib
import http.server
import io
import json
import os
import re
import threading
import urllib.parse
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import constants

_COMMIT = "c0ffee00" * 5


def _parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=100)
    return file.getvalue()


def fineweb_files(documents_by_file, sample="350BT"):
    files = {}
    for number, documents in enumerate(documents_by_file):
        same = {
            "id": "<urn:uuid:0>",
            "dump": "CC-MAIN-2013-20",
            "url": "http://example.com/",
            "date": "2013-05-18T05:48:54Z",
            "file_path": "crawl-data/0.warc.gz",
            "language": "en",
            "language_score": 0.9,
            "token_count": 100,
        }
        columns = {"text": documents, **{name: [value] * len(documents) for name, value in same.items()}}
        files[f"datasets/HuggingFaceFW/fineweb/sample/{sample}/000_{number:05d}.parquet"] = _parquet(columns)
    return files


def wikipedia_files(language, documents_by_file):
    folder, count = f"datasets/wikimedia/wikipedia/20231101.{language}", len(documents_by_file)
    return {
        f"{folder}/train-{number:05d}-of-{count:05d}.parquet": _parquet(
            {**{name: [name] * len(documents) for name in ("id", "url", "title")}, "text": documents}
        )
        for number, documents in enumerate(documents_by_file)
    }


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        self.server.revisions.update(re.findall(r"/(?:resolve|tree|revision)/(\w+)", path))
        if download := re.fullmatch(r"/(.+)/resolve/\w+/(.+)", path):
            return self._send_file("/".join(download.groups()))
        repository, action, inside = re.fullmatch(r"/api/(\w+/[^/]+/[^/]+)(?:/([\w-]+)/\w+/?(.*))?", path).groups()
        files = {name[len(repository) + 1 :]: name for name in self.server.files if name.startswith(f"{repository}/")}
        if not files:
            return self._send(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if action != "tree":
            return self._send(200, json.dumps({"id": repository.partition("/")[2], "sha": _COMMIT}).encode())
        entries = {}
        for name, full_name in files.items():
            content, parts = self.server.files[full_name], name.split("/")
            for depth in range(1, len(parts) + 1):
                entry, kind = "/".join(parts[:depth]), "file" if depth == len(parts) else "directory"
                is_below = entry.startswith(f"{inside}/") or not inside
                if os.path.dirname(entry) == inside or (is_below and "recursive=true" in self.path.lower()):
                    oid = hashlib.sha1(content).hexdigest()
                    entries[entry] = {"type": kind, "path": entry, "size": len(content), "oid": oid}
        if not entries:
            return self._send(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        return self._send(200, json.dumps(list(entries.values())).encode())

    do_HEAD = do_GET

    def _send_file(self, name):
        if name not in self.server.files or name in self.server.failing:
            return self._send(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        content = self.server.files[name]
        headers = {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": _COMMIT}
        self.server.downloaded.add(name)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self._send(206, content[int(wanted[1]) : int(wanted[2]) + 1], headers)
        return self._send(200, content, headers)

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextlib.contextmanager
def serving(files, cache):
    """Points the hub's client at `files`, by path. The server's `downloaded` holds the paths that were fetched."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.files, server.downloaded, server.failing, server.revisions = files, set(), set(), set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    try:
        with (
            mock.patch.dict(os.environ, HF_ENDPOINT=address, no_proxy="127.0.0.1"),
            mock.patch.multiple(
                constants,
                ENDPOINT=address,
                HUGGINGFACE_CO_URL_TEMPLATE=constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address),
                HF_HUB_CACHE=str(cache),
                HF_HUB_OFFLINE=False,
                HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
                HF_HUB_DISABLE_TELEMETRY=True,
            ),
        ):
            yield server
    finally:
        server.shutdown()
        server.server_close()
