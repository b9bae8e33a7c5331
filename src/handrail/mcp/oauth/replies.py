"""How the endpoints that a client calls by itself answer."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

View = Callable[..., HttpResponse]


def refusal(error: str, description: str, status: int = 400) -> HttpResponse:
    return JsonResponse({"error": error, "error_description": description}, status=status)


def for_clients(method: str) -> Callable[[View], View]:
    """Serve one method, to any origin: some clients log in from a page, and no cookie counts here."""

    def decorate(view: View) -> View:
        @wraps(view)
        def serve(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            if request.method == method:
                response = view(request, **kwargs)
            elif request.method == "OPTIONS":
                response = HttpResponse(status=204, headers={"Access-Control-Allow-Headers": "Authorization, *"})
            else:
                response = refusal("invalid_request", f"Send this request with {method}.", 405)
                response["Allow"] = method
            response["Access-Control-Allow-Origin"] = "*"
            response["Cache-Control"] = "no-store"
            return response

        return serve

    return decorate
