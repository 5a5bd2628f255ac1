"""Every table and column is either followed by the audit log, or named here as bookkeeping."""

from django.apps import apps

from costboard.audit.tables import TABLES

# What these hold is observed or worked out, but for the tables that the log names.
PASSED_OVER_APPS = {"audit", "axes", "clusters", "config", "contenttypes", "jobs", "ledger", "sessions"}
PASSED_OVER = {
    "advice": "ComparedWorkload Comparison DoneFinding ReplayedDay Review",
    "alerts": "Alert Post",
    "auth": "Group Group_permissions Permission User_user_permissions",
    "mail": "Delivery",
    "pricing": "AccountDay AccountOutcome BillResource DescribedResource ExplorerTurn InterruptionBands PriceVersion "
    "SpotCoverage StoredPrice StoredShape SyncOutcome",  # imported prices write their own entries
    "statements": "ReviewedDraft",
}
BOOKKEEPING = {
    "advice.Dismissal": "at_s by saving",
    "alerts.Webhook": "error tried_s",
    "auth.User": "date_joined first_name last_login last_name",
    "budgets.Budget": "demo",
    "clusters.Cluster": "asset_kinds control_plane covered cursors demo duplicated first_s latest_s revision "
    "sampled_s system_uid",
    "mail.Subscription": "due_s held_since_s problem",
    "pricing.AwsAccount": "number payer",
    "pricing.BillDelivery": "accounts clusters counted_accounts daily day_digests demo has_resource_ids notes read_s "
    "revision shape stamp",
    "pricing.BillExport": "error synced_s",
    "pricing.DescribingRole": "error synced_s",
    "pricing.StoredCommitment": "demo measured_shares",
    "reports.SavedReport": "one_offs_from_s",
    "sso.Identity": "confirmed_s domain refresh_token",
    "statements.Closing": "aliases charges frozen_days inputs month",
    "teams.StoredRule": "one_offs_from_s",
    "teams.Token": "created_s digest form_id used_s user",
}


def test_no_table_is_forgotten():
    models = [model._meta for model in apps.get_models(include_auto_created=True)]
    unfollowed = {one.label for one in models if one.app_label not in PASSED_OVER_APPS} - TABLES.keys()
    assert unfollowed == {f"{app}.{name}" for app, names in PASSED_OVER.items() for name in names.split()}


def test_no_column_is_forgotten():
    for label, table in TABLES.items():
        followed = {column.partition("__")[0] for column in f"{table.columns} {table.secret} {table.by_hand}".split()}
        every = {field.name for field in apps.get_model(label)._meta.concrete_fields} - {"id"}
        assert every - followed == set(BOOKKEEPING.get(label, "").split()), label
