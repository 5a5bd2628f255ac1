import zlib
from typing import Any

import zstandard
from django.db import migrations, models


def with_zstandard(apps: Any, schema_editor: Any) -> None:
    for model, field in (("Cost", "locations"), ("Split", "data")):
        rows = apps.get_model("ledger", model).objects.using(schema_editor.connection.alias)
        for row_id in list(rows.exclude(**{field: b""}).values_list("id", flat=True)):
            row = rows.filter(id=row_id)
            row.update(**{field: zstandard.compress(zlib.decompress(row.values_list(field, flat=True).get()), 1)})


class Migration(migrations.Migration):
    dependencies = [("ledger", "0013_splits")]

    operations = [
        migrations.AddField(model_name="cost", name="nodes", field=models.BinaryField(null=True)),
        migrations.AddField(model_name="cost", name="containers", field=models.BinaryField(null=True)),
        migrations.RunPython(with_zstandard, migrations.RunPython.noop),
    ]
