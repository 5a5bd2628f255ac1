"""Which stored things came from the configuration file."""

from django.db import models


class Managed(models.Model):
    section = models.CharField(max_length=20)  # of the file. It is empty in the one row on which applies take turns
    item = models.TextField()  # a `Stored.id`
    listed = models.BooleanField(default=True)  # false once the file has dropped it, until it is pruned

    class Meta:
        constraints = [models.UniqueConstraint(fields=["section", "item"], name="one_mark_per_item")]


def managed_items() -> set[tuple[str, str]]:
    return set(Managed.objects.filter(listed=True).values_list("section", "item"))
