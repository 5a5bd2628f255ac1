from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "costboard.audit"

    def ready(self) -> None:
        from costboard.audit import recording

        recording.install()
