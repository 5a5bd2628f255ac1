"""The three ways in: connecting a cluster, uploading files, and the demo."""

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from clusters.kube import documents
from clusters.models import Cluster, Snapshot
from clusters.sources import kubectl_files, registration, rights
from costboard.base.clock import DAY, day_text, now_s, parse_time
from costboard.base.words import count
from costboard.demo import loading
from costboard.ledger.build import bring_up
from costboard.teams.access import Role
from costboard.web.forms import FilesField, contents, errors_shown_on, posted, succeeded
from costboard.web.guards import action, route


class ConnectForm(forms.Form):
    context = forms.ChoiceField()
    name = forms.CharField(label="Name in Costboard", required=False, help_text="By default, the context's last part.")


class UploadForm(forms.Form):
    name = forms.CharField(label="Cluster name", help_text="A new name adds a cluster.")
    dumps = FilesField(label="Files", help_text="JSON or YAML; one file or several, plain or .gz.")
    at = forms.CharField(label="Saved at", required=False, help_text="Such as 2026-05-01T09:30Z. By default, now.")
    namespaces = forms.CharField(required=False, help_text="If the files cover only some, their names, with commas.")
    region = forms.CharField(required=False, help_text="Needed only for Fargate pods whose nodes are not in the files.")
    rebuilt = forms.BooleanField(required=False, label="This cluster was rebuilt: continue its history")
    resume = forms.BooleanField(required=False, label="Resume this removed cluster")
    force = forms.BooleanField(required=False, label="Force the upload")

    def hide_unasked(self) -> None:
        """A box to tick is shown only once a refusal calls for it. The refusal goes to the top of the form."""
        for name in kubectl_files.Consent._fields:
            if refusals := self.errors.pop(name, None):
                self.add_error(None, f"{refusals[0]} Then choose the files again.")
            elif not self[name].data:
                del self.fields[name]


@route("connect/", "clusters.connect", Role.ADMINISTRATOR)
def connect(request: HttpRequest) -> HttpResponse:
    contexts = registration.server_contexts()
    form = ConnectForm(posted(request))
    form.fields["context"] = forms.ChoiceField(choices=[(name, name) for name in contexts])
    if form.is_valid():
        context = form.cleaned_data["context"]
        name = form.cleaned_data["name"] or context.rpartition("/")[2].rpartition("@")[2]
        with errors_shown_on(form):
            _, notes = registration.add_server_context(name, context)
            return succeeded(request, f"{name} is connected.", "overview", warnings=notes)
    return render(request, "start/connect.html", {"form": form, "contexts": contexts, "rbac": rights.RBAC_YAML})


def _after_upload(snapshot: Snapshot) -> str:
    """The page that shows what was uploaded."""
    if not Cluster.objects.exclude(id=snapshot.cluster_id).exists():
        return reverse("overview")
    asked = {"through": day_text(snapshot.at_s)} if snapshot.at_s < now_s() - DAY else {}
    return reverse("clusters.one", args=[snapshot.cluster.name], query=asked | {"by": "workload"})


@route("upload/", "clusters.upload", Role.ADMINISTRATOR)
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(posted(request), request.FILES or None)
    if form.is_valid():
        given = form.cleaned_data
        with errors_shown_on(form):
            seen = kubectl_files.observe(
                (contents(file, min(documents.MAX_BYTES, settings.MAX_UPLOAD_BYTES)) for file in given["dumps"]),
                parse_time(given["at"], "at") if given["at"] else now_s(),
                given["namespaces"].replace(",", " ").split(),
                given["region"],
            )
            consent = kubectl_files.Consent(*(given[flag] for flag in kubectl_files.Consent._fields))
            snapshot = kubectl_files.store(given["name"], seen, consent)
            bring_up(snapshot.cluster, since_s=snapshot.at_s - DAY)  # the worker does the rest of a long gap
            read = f"Read {count(len(seen.nodes), 'node')} and {count(len(seen.pods), 'pod')}."
            return succeeded(request, read, _after_upload(snapshot), warnings=snapshot.notes)
    form.hide_unasked()
    return render(request, "start/upload.html", {"form": form, "command": kubectl_files.WHOLE_LISTING})


@action("demo/load/", "demo.load")
def load_demo(request: HttpRequest) -> HttpResponse:
    loading.request()
    return redirect("overview")


@action("demo/remove/", "demo.remove")
def remove_demo(request: HttpRequest) -> HttpResponse:
    loading.remove()
    return succeeded(request, "The demo is removed.", "overview")
