"""`/mcp`: MCP's Streamable HTTP, without sessions or streams, so that any web process can answer any request."""

from asgiref.sync import async_to_sync
from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.views import APIView

from costboard.api.auth import BearerAuthentication, viewer
from costboard.mcp.tool import Caller
from costboard.teams.access import Role, needs


class McpView(APIView):
    authentication_classes = [BearerAuthentication]
    http_method_names = ["post"]
    schema = None  # it is no part of the REST API

    def check_permissions(self, request: Request) -> None:
        """A client asks GET for a stream, and goes on without one only if the answer is 405."""
        if request.method == "POST" or not request.auth:
            super().check_permissions(request)

    @needs(Role.MEMBER)
    def post(self, request: Request) -> HttpResponse:
        from costboard.mcp.server import answer_post

        headers = {
            name: value.encode("latin-1", "replace")
            for name, value in request.headers.items()
            if name.lower().startswith(("mcp-", "accept", "content-type"))
        }
        # The tool then runs in this thread, on its database connection.
        answer = async_to_sync(answer_post)(Caller(viewer(request)), headers, request.body)
        return HttpResponse(answer.content, answer.headers.get("Content-Type"), answer.status_code)
