"""A way to MinIO that holds up one request, so that a test can act at exactly that moment."""

import http.client
from contextlib import closing

from harness.web import Reply, Web


class Gate(Web):
    def __init__(self, minio):
        super().__init__()
        self.minio, self.holds = minio, []

    def before(self, matches, action):
        """The first request that matches goes on only once `action` has run."""
        self.holds.append((matches, action))

    def reply(self, request):
        for hold in [hold for hold in self.holds if hold[0](request)]:
            self.holds.remove(hold)
            hold[1]()
        with closing(http.client.HTTPConnection(self.minio.address, timeout=90)) as connection:
            connection.request(request.method, request.path, request.body or None, request.headers)
            answer = connection.getresponse()
            headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
            reply = Reply(answer.read(), answer.status, headers)
        self.requests.append(request)
        return reply
