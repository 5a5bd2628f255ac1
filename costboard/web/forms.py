"""What the forms share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.multipartparser import MultiPartParserError
from django.shortcuts import redirect

from costboard.base.errors import UserError
from costboard.base.files import check_size, unpacked


class _ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = _ManyFilesInput

    def clean(self, data: Any, initial: Any = None) -> "list[UploadedFile[bytes]]":
        return [forms.FileField.clean(self, file, initial) for file in data or [None]]


class WholeUploads(TemporaryFileUploadHandler):
    """Django would drop a file that is cut short without a word, and pass on those before it as if they were all."""

    def upload_interrupted(self) -> None:
        super().upload_interrupted()
        raise MultiPartParserError("It is cut short.")


def succeeded(request: HttpRequest, message: str, *to: str, warnings: Iterable[str] = ()) -> HttpResponse:
    """Go on to a route or an address, whose page tells what was done."""
    messages.success(request, message)
    for warning in warnings:
        messages.warning(request, warning)
    return redirect(*to)


def posted(request: HttpRequest) -> QueryDict | None:
    """The data for a form, which stays unbound until it is sent."""
    return request.POST if request.method == "POST" else None


def contents(file: "UploadedFile[bytes]", max_bytes: int) -> tuple[str, bytes]:
    name = file.name or "the upload"
    check_size(name, file.size or 0, max_bytes)
    return unpacked(name, file.read(), max_bytes)


@contextmanager
def errors_shown_on(form: forms.BaseForm) -> Iterator[None]:
    """A `UserError` ends the block, and appears on the form beside the field that it names."""
    try:
        yield
    except UserError as error:
        form.add_error(error.field if error.field in form.fields else None, str(error))


@contextmanager
def errors_as_messages(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        messages.error(request, str(error))
