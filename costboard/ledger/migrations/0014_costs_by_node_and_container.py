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
        migrations.CreateModel(
            name="DetailSheet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span_s", models.IntegerField()),
                ("start_s", models.BigIntegerField()),
                ("detail", models.TextField()),
                ("merged", models.BooleanField()),
                ("basis", models.SmallIntegerField()),
                ("data", models.BinaryField()),
                ("cluster", models.ForeignKey("clusters.cluster", models.CASCADE, related_name="+", db_index=False)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "span_s", "start_s", "detail", "merged", "basis"), name="one_detail_sheet"
                    )
                ]
            },
        ),
        migrations.RunPython(with_zstandard, migrations.RunPython.noop),
    ]
