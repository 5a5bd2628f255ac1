from rest_framework.request import Request

from costboard.api import routes
from costboard.demo import loading


@routes.put("demo/", "Load the demo")
def load_demo(request: Request) -> None:
    """The worker adds its made-up clusters beside your own."""
    loading.request()


@routes.delete("demo/", "Remove the demo")
def remove_demo(request: Request) -> None:
    loading.remove()
