"""An OAuth2 server on loopback, over TLS: the device flow, and the code flow with PKCE.

Each refresh token works once, which is the strictest that a provider may be.
"""

import base64
import hashlib
import http.server
import json
import secrets
import socketserver
import ssl
import threading
import urllib.parse

CLIENT_ID, USER_CODE = "client-1", "WXYZ-1234"


class TokenServer(socketserver.ThreadingTCPServer):
    """`upsets` holds (status, content) answers to give at /token before it behaves again."""

    daemon_threads = True

    def __init__(self, certificate, key):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.requests, self.upsets, self.issued = [], [], []
        self.access_tokens, self.refresh_tokens, self._consents = set(), set(), {}
        self.life, self.rotates = 3600, True
        self.device_refusal = None  # the answer to every poll of the device flow
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def consent(self, link):
        """The user agrees. Returns where their browser is sent."""
        asked = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(link).query))
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        self._consents[code := self._secret()] = asked
        return f"{asked['redirect_uri']}?state={asked['state']}&code={code}"

    def revoke(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def answer(self, path, form):
        self.requests.append((path, form))
        if form.get("client_id") != CLIENT_ID:
            return 401, {"error": "invalid_client"}
        if path == "/device":
            codes = {"device_code": "device-1", "user_code": USER_CODE}
            return 200, codes | {"verification_uri": self.url, "expires_in": 60, "interval": 0}
        if self.device_refusal and "device_code" in form:
            return 400, self.device_refusal
        if self.upsets:
            return self.upsets.pop(0)
        if not self._is_granted(form):
            # A careless server repeats what it was sent.
            return 400, {"error": "invalid_grant", "error_description": f"not valid: {form}"}
        self.access_tokens.add(access := self._secret())
        grant = {"access_token": access, "token_type": "Bearer", "expires_in": self.life}
        if self.rotates or "refresh_token" not in form:
            self.refresh_tokens = {refresh := self._secret()}
            grant["refresh_token"] = refresh
        return 200, grant | {"scope": "not word for word what was asked"}

    def _is_granted(self, form):
        if form["grant_type"] == "refresh_token":
            return form["refresh_token"] in self.refresh_tokens
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:device_code":
            return form["device_code"] == "device-1"
        asked = self._consents.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        return proof == (asked.get("code_challenge"), asked.get("redirect_uri"))

    def _secret(self):
        self.issued.append(secrets.token_hex(12))
        return self.issued[-1]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        assert self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        status, content = self.server.answer(self.path, dict(urllib.parse.parse_qsl(body)))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    def do_GET(self):
        self.server.requests.append((self.path, {}))
        self.send_error(404)

    def log_message(self, *_):
        pass
