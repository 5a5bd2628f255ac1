from django.urls import include, path, re_path

from costboard.api import errors
from costboard.mcp.views import McpView

urlpatterns = [
    path("api/v1/", include("costboard.api.urls")),
    re_path(r"^api/", errors.no_route),
    re_path(r"^mcp/?$", McpView.as_view()),
    path("", include("costboard.web.urls")),
]
handler400 = errors.bad_request
handler500 = errors.server_error
