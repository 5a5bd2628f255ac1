"""Signing in to an API server, with a kubeconfig's context or with the pod's own service account."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from clusters.sources import kubeconfig
from clusters.sources.api_server import Transport, impersonation, open_transport
from clusters.sources.kubeconfig import Context, Section
from costboard.base.errors import UserError


def _in_files(section: Section, folder: str) -> Section:
    """TLS takes keys only from files. Those that the client writes would stay for as long as the process."""
    section = dict(section)
    for key in ("certificate-authority", "client-certificate", "client-key"):
        if data := section.pop(f"{key}-data", None):
            section[key] = str(Path(tempfile.mkdtemp(dir=folder), key))
            Path(section[key]).write_bytes(base64.b64decode(data))
    return section


def _user(context: Context) -> Section:
    user = dict(context.user)
    if provider := user.pop("auth-provider", None):
        # The client would renew this token with no timeout, and could use up kubectl's refresh token.
        user["token"] = provider["config"]["id-token"]
    if user.pop("exec", None) and not user.keys() & {"token", "tokenFile"}:
        user.update(kubeconfig.credentials(context))
    return user


def _from_context(context: Context, folder: str) -> Any:
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        single = {
            "clusters": [{"name": "it", "cluster": _in_files(context.cluster, folder)}],
            "users": [{"name": "it", "user": _in_files(_user(context), folder)}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }
        config.load_kube_config_from_dict(single, "it", configuration, persist_config=False)
    except (OSError, config.ConfigException) as error:
        raise UserError(f"The context {context.name!r} cannot be used: {error}.") from None
    except (ValueError, TypeError, KeyError, AttributeError):  # their text may quote a credential
        raise UserError(f"The context {context.name!r} has a malformed server, certificate or user.") from None
    if context.cluster.get("proxy-url"):
        configuration.no_proxy = ""  # as in kubectl, it applies only to a proxy from the environment
    return configuration


def _in_cluster() -> Any:
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration, try_refresh_token=False)
    except (OSError, config.ConfigException) as error:
        raise UserError(f"Costboard is not running in a pod with a service account. {error}") from None
    return configuration


def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    try:
        return tempfile.TemporaryDirectory(prefix="costboard-")
    except OSError as error:
        raise UserError(f"No temporary folder can be made. Its disk may be full or read-only. ({error})") from None


def as_context(context: Context) -> Transport:
    with _private_folder() as folder:
        return open_transport(_from_context(context, folder), impersonation(context))


def as_service_account() -> Transport:
    return open_transport(_in_cluster())
