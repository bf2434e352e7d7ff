import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from turnmeter.store.team import objects


class Bucket(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.uploads.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_an_upload_has_no_checksum_header_that_a_vendor_could_reject(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.uploads = []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.handle_request, daemon=True).start()
        objects.write("s3://bucket/team/file", b"rows")
    [(headers, body)] = server.uploads
    assert (body, [name for name in headers if "checksum" in name.lower()]) == (b"rows", [])
