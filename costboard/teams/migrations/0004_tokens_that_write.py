from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def tie_to_owners(apps: Any, schema_editor: Any) -> None:
    """Only where the owner may do the same now, so that no token stops at the upgrade."""
    alias = schema_editor.connection.alias
    tokens = apps.get_model("teams", "Token").objects.using(alias).filter(upload_to="")
    for user in apps.get_model("auth", "User").objects.using(alias).filter(is_active=True):
        owned = tokens.filter(owner=user.username)
        if not (user.is_superuser or user.is_staff):
            owned = owned.filter(team__in=user.teams.values("name"))
        owned.update(user=user)


class Migration(migrations.Migration):

    dependencies = [
        ('teams', '0003_one_off_runs'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name='token',
            name='admin',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='token',
            name='user',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='tokens', to=settings.AUTH_USER_MODEL),
        ),
        migrations.RunPython(tie_to_owners, migrations.RunPython.noop),
    ]
